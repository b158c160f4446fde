import { Reject, handler, t } from "hookmoor";

const Intent = t.object({
  id: t.string,
  amount: t.bigint,
  currency: t.string,
  customer: t.optional(t.string),
  metadata: t.json,
});

export default handler({
  payload: t.object({ created: t.date, data: t.object({ object: Intent }) }),

  handle({ id, payload }, tx) {
    const intent = payload.data.object;
    if (intent.amount < 0) throw new Reject("the amount is negative");
    const row = {
      payment_intent_id: intent.id,
      amount_cents: intent.amount,
      currency: intent.currency,
      customer_id: intent.customer,
      metadata: intent.metadata,
      event_timestamp: payload.created,
    };
    tx.upsert("payment_events", { event_id: id }, row, "keep");
  },
});
