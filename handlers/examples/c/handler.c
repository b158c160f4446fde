#include "hookmoor/hookmoor.h"

hm_outcome hm_handle(const hm_event *event) {
    hm_text intent = hm_json_at(event->json, "/data/object");
    int64_t amount = 0, created = 0;
    if (!hm_json_integer(intent, "/amount", &amount) ||
        !hm_json_integer(event->json, "/created", &created)) {
        return hm_reject("it is not a payment");
    }
    if (amount < 0) return hm_reject("the amount is negative");

    hm_upsert("payment_events", HM_COLUMNS(hm_col("event_id", hm_string(hm_str(event->id)))),
              HM_COLUMNS(hm_col("payment_intent_id", hm_string(hm_json_string(intent, "/id"))),
                         hm_col("amount_cents", hm_integer(amount)),
                         hm_col("currency", hm_string(hm_json_string(intent, "/currency"))),
                         hm_col("customer_id", hm_string(hm_json_string(intent, "/customer"))),
                         hm_col("metadata", hm_json(hm_json_at(intent, "/metadata"))),
                         hm_col("event_timestamp", hm_unix_time(created))),
              HM_KEEP, HM_NO_NAMES);
    return hm_done();
}
