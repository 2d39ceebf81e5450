/** A decimal that is never rounded. It has no division, and no conversion from a float. */
export class Decimal {
  private readonly units: bigint;
  private readonly scale: number;

  private constructor(units: bigint, scale: number) {
    this.units = units;
    this.scale = scale;
  }

  /** Digits, with an optional minus sign and an optional fraction. Anything else is null. */
  static parse(text: string): Decimal | null {
    const [, whole, fraction = ""] = /^(-?[0-9]+)(?:\.([0-9]+))?$/.exec(text) ?? [];
    return whole === undefined ? null : new Decimal(BigInt(whole + fraction), fraction.length);
  }

  /** As `parse`, but also from a whole number, and anything else throws. */
  static from(value: string | number | bigint): Decimal {
    const exact = typeof value !== "number" || Number.isSafeInteger(value);
    const decimal = exact ? Decimal.parse(String(value)) : null;
    if (decimal === null) {
      throw new RangeError(`\`${value}\` is not a decimal: write it as text, as in "19.99"`);
    }
    return decimal;
  }

  plus(other: Decimal): Decimal {
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.unitsAt(scale) + other.unitsAt(scale), scale);
  }

  minus(other: Decimal): Decimal {
    return this.plus(new Decimal(-other.units, other.scale));
  }

  times(other: Decimal): Decimal {
    return new Decimal(this.units * other.units, this.scale + other.scale);
  }

  /** -1, 0 or 1, as this is less than, equal to or greater than `other`. */
  compare(other: Decimal): number {
    return Math.sign(Number(this.minus(other).units));
  }

  toString(): string {
    const [sign, size] = this.units < 0n ? ["-", -this.units] : ["", this.units];
    const digits = String(size).padStart(this.scale + 1, "0");
    const point = digits.length - this.scale;
    return sign + digits.slice(0, point) + (this.scale > 0 ? `.${digits.slice(point)}` : "");
  }

  toJSON(): string {
    return this.toString();
  }

  /** Without this, `a < b` would compare text and `a * 2` would make a float. */
  valueOf(): never {
    throw new TypeError("a Decimal has no operators: use plus, minus, times, compare or `${…}`");
  }

  private unitsAt(scale: number): bigint {
    return this.units * 10n ** BigInt(scale - this.scale);
  }
}
