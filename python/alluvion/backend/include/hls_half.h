// Stands in for the vendor's half type in C simulation. Arithmetic goes through float.
#pragma once

class half {
  _Float16 value;

public:
  half() = default;
  half(double number) : value(number) {}
  operator float() const { return value; }
};
