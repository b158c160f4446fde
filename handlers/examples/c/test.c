#include <assert.h>
#include <string.h>

#include "hookmoor/fake.h"

int main(void) {
    hm_fake fake = {0};
    hm_outcome outcome = hm_fake_run(&fake, "fixtures/payment.json");
    assert(outcome.kind == HM_DONE);
    assert(!strcmp(fake.table, "payment_events"));
    assert(hm_fake_column(&fake, "amount_cents").integer == 4900);
}
