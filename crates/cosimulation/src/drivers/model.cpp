// All that the driver knows of the design, so that the rest of it is compiled once.
#include "Vharness.h"

static Vharness *alluvion_model;

void alluvion_create(VerilatedContext *context, VerilatedVcdC *waves) {
  alluvion_model = new Vharness(context, "");
#if VM_TRACE
  alluvion_model->trace(waves, 99);
#endif
}

void alluvion_set_clock(bool level) {
  alluvion_model->clock = level;
  alluvion_model->eval_step();
}
