// Serves the requests of driver.rs for a Verilated harness.
#include "driver.h"

#include <cstdio>
#include <cstdlib>

uint32_t *alluvion_words;

int main() {
  VerilatedContext context;
  context.threads(1);
#if VM_TRACE
  context.traceEverOn(true);
  VerilatedVcdC waves;
  alluvion_create(&context, &waves);
  waves.open("waves.vcd");
#else
  alluvion_create(&context, nullptr);
#endif
  auto set_clock = [&](bool level) {
    alluvion_set_clock(level);
#if VM_TRACE
    waves.dump(context.time());
    context.timeInc(1);
#endif
  };
  set_clock(false);
  std::fputs("alluvion is ready\n", stdout);
  uint32_t request[3];
  while (std::fflush(stdout) == 0 && std::fread(request, 4, 3, stdin) == 3) {
    const auto [verb, address, count] = request;
    if (verb == 1) {
      std::free(alluvion_words);
      alluvion_words = static_cast<uint32_t *>(std::calloc(count, 4));
      if (!alluvion_words) return 1;
    } else if (verb == 2) {
      if (std::fread(alluvion_words + address, 4, count, stdin) != count) return 1;
    } else if (verb == 3) {
      std::fwrite(alluvion_words + address, 4, count, stdout);
    } else {
      for (alluvion_words[0] = 0; !alluvion_words[0]; set_clock(false)) set_clock(true);
#if VM_TRACE
      waves.flush();
#endif
    }
  }
  std::_Exit(0);
}
