"""Allo's entry points to automatic scheduling, on top of `Schedule.autoschedule`."""
