#include <assert.h>

#include "hookmoor/fake.h"

int main(void) {
    hm_fake fake = {0};
    hm_outcome outcome = hm_fake_run(&fake, "fixtures/payment.json");
    assert(outcome.kind == HM_DONE);
    assert(fake.upserts == 0);
}
