const NUMBER = /^(-?\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;

type Operand = Decimal | bigint | number | string;

/** A number that keeps every digit, as Postgres's `numeric` does. */
export class Decimal {
  readonly text: string;

  constructor(value: Operand) {
    this.text = String(value);
    if (!NUMBER.test(this.text)) throw new RangeError("it is not a decimal number");
  }

  plus(other: Operand): Decimal {
    const [[a, aPlaces], [b, bPlaces]] = [split(this), split(other)];
    const places = Math.max(aPlaces, bPlaces);
    return join(a * tenTo(places - aPlaces) + b * tenTo(places - bPlaces), places);
  }

  minus(other: Operand): Decimal {
    return this.plus(new Decimal(other).times(-1));
  }

  times(other: Operand): Decimal {
    const [[a, aPlaces], [b, bPlaces]] = [split(this), split(other)];
    return join(a * b, aPlaces + bPlaces);
  }

  /** -1, 0 or 1. */
  compare(other: Operand): number {
    return Math.sign(Number(split(this.minus(other))[0]));
  }

  /** In whole units of that many places, so `toUnits(2)` gives cents. It never rounds. */
  toUnits(places: number): bigint {
    const [units, extra] = split(this.times(tenTo(places)));
    if (units % tenTo(extra) !== 0n) throw new RangeError(`it has over ${places} decimal places`);
    return units / tenTo(extra);
  }

  /** The nearest float. */
  toNumber(): number {
    return Number(this.text);
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  /** Without this, `+` would join texts and `<` would compare them. */
  valueOf(): never {
    throw new TypeError("a Decimal takes no operators; use its methods, or toNumber()");
  }
}

function tenTo(power: number): bigint {
  return 10n ** BigInt(power);
}

/** Its digits as an integer, and how many of them follow the point. */
function split(value: Operand): [bigint, number] {
  const [, whole = "", fraction = "", exponent = "0"] = NUMBER.exec(new Decimal(value).text) ?? [];
  const [units, places] = [BigInt(whole + fraction), fraction.length - Number(exponent)];
  return places < 0 ? [units * tenTo(-places), 0] : [units, places];
}

function join(units: bigint, places: number): Decimal {
  if (places === 0) return new Decimal(units);
  const digits = String(units < 0n ? -units : units).padStart(places + 1, "0");
  return new Decimal(
    `${units < 0n ? "-" : ""}${digits.slice(0, -places)}.${digits.slice(-places)}`,
  );
}
