import { handler } from "hookmoor";

export default handler({
  // For a typed payload, import `t` and give its shape:
  // payload: t.object({ created: t.date, data: t.object({ object: t.json }) }),

  handle(event, _tx) {
    console.log("got", event.type);
    // _tx.upsert("events", { id: event.id }, { type: event.type });
  },
});
