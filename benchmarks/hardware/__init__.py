"""Designs for the SystemVerilog back end, and the hand-written RTL that they are compared with."""
