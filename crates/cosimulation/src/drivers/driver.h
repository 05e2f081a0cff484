// What every file of a Verilated harness begins with. It is precompiled.
#pragma once
#include "verilated.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#else
class VerilatedVcdC;
#endif

extern uint32_t *alluvion_words;

// The model, in model.cpp. `waves` may be null.
void alluvion_create(VerilatedContext *context, VerilatedVcdC *waves);
void alluvion_set_clock(bool level);
