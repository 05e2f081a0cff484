"""The design function whose points `search.jsonl` holds."""


def design(bits, lanes):
    return {"error": 2.0**-bits, "cycles": 256 // lanes}
