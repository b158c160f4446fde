# `hookmoor handler build` makes the module. This runs the handler natively, against a fake engine.
.PHONY: test
test:
	$(CC) -Wall -Wextra -g $(CFLAGS) *.c hookmoor/values.c hookmoor/json.c hookmoor/fake.c -o test
	./test
