// The conformance cases. An event's type names one.

import { type Param, Reject, Retry, Skip, SqlError, handler, settings, t } from "hookmoor";

const Settings = t.object({ greeting: t.string });
const Exact = t.object({
  big: t.bigint,
  price: t.decimal,
  note: t.optional(t.string),
  document: t.json,
});

function explode(id: string): never {
  throw new RangeError(`no customer for ${id}`); // the failing line
}

export default handler({
  check() {
    if (!settings(Settings).greeting) throw new Reject("the greeting is empty");
  },

  async handle(event, tx) {
    const see = (...values: unknown[]): void => {
      tx.upsert("seen", {}, { id: event.id, value: values.join(" ") }, "keep");
    };

    tx.upsert("effects", {}, { id: event.id }, "keep");
    switch (event.type) {
      case "exact":
        tx.upsert("exact", { id: event.id }, event.parse(Exact));
        for (const row of tx.query("SELECT * FROM exact WHERE id = $1", [event.id], Exact)) {
          const copy = [`${event.id} again`, row.big - 1n, row.price, row.note, row.document];
          see(tx.execute("INSERT INTO exact VALUES ($1, $2, $3, $4, $5)", copy));
        }
        break;
      case "values":
        for (const row of tx.query("SELECT flag, ratio, bytes, absent, at FROM kinds")) {
          const values = Object.values(row) as Param[];
          tx.execute("INSERT INTO kinds VALUES ($1, $2, $3, $4, $5)", values);
        }
        break;
      case "versioned": {
        const values = event.parse(t.object({ version: t.number }));
        tx.upsert("versions", { rule: "keep" }, values, "keep");
        tx.upsert("versions", { rule: "replace" }, values);
        tx.upsert("versions", { rule: "unless older" }, values, { unlessOlder: ["version"] });
        break;
      }
      case "context": {
        const [greeting, attempt] = [settings(Settings).greeting, event.attribute("attempt")];
        see(event.source, greeting, event.header("X-Note"), attempt, event.rawBody().length);
        break;
      }
      case "fresh":
        see(Math.random(), Math.floor(Date.now() / 1000));
        break;
      case "print":
        console.log("printed", 1);
        console.warn("logged");
        console.log("unfinished");
        break;
      case "skip":
        throw new Skip("not ours");
      case "retry":
        throw new Retry("not yet");
      case "later":
        throw new Retry("in an hour", { afterSeconds: 3600 });
      case "reject":
        throw new Reject("never");
      case "panic":
        return explode(event.id);
      case "violation":
        try {
          tx.execute("INSERT INTO versions VALUES ('twice', 1), ('twice', 2)");
        } catch (error) {
          if (!(error instanceof SqlError)) throw error;
          throw new Reject(`class ${error.code.slice(0, 2)} on ${error.constraint ?? ""}`);
        }
        break;
      case "call": {
        const { url } = event.parse(t.object({ url: t.string }));
        const [body, headers] = ["x".repeat(10_000), { "X-Note": "asked" }];
        const answer = await fetch(url, { method: "POST", body, headers });
        see(answer.status, answer.headers.get("x-note"), (await answer.text()).length);
      }
    }
  },
});
