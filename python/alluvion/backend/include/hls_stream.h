// Stands in for the vendor's header in C simulation. The vendor's runs a region's kernels one after
// another, which cannot follow a feedback loop; here they take turns, as in alluvion's simulator.
#pragma once

#include <ucontext.h>

#include <cstdlib>
#include <deque>
#include <functional>
#include <memory>

namespace alluvion {

// For a task whose needs are not known. Only the pages that it touches take memory.
constexpr size_t TASK_STACK = 16 << 20;

class Region;

struct Process {
  Region *region;
  std::function<void()> body;
  std::unique_ptr<char[]> stack;
  ucontext_t context;
};

class Region {
 public:
  static inline Process *current = nullptr;

  void spawn(size_t stack_bytes, std::function<void()> body) {
    Process &process = processes.emplace_back();
    process.region = this;
    process.body = std::move(body);
    process.stack.reset(new char[stack_bytes]);
    getcontext(&process.context);
    process.context.uc_stack.ss_sp = process.stack.get();
    process.context.uc_stack.ss_size = stack_bytes;
    process.context.uc_link = &scheduler;
    makecontext(&process.context, start, 0);
    wake(&process);
  }

  void join() {
    Process *outer = current;
    while (!ready.empty()) {
      current = ready.front();
      ready.pop_front();
      swapcontext(&scheduler, &current->context);
    }
    current = outer;
    // The simulator has already run this call, and would have reported a deadlock.
    if (finished != processes.size()) std::abort();
  }

  static void wake(Process *process) { process->region->ready.push_back(process); }

  static void suspend() { swapcontext(&current->context, &current->region->scheduler); }

 private:
  static void start() {
    current->body();
    current->region->finished++;
  }

  std::deque<Process> processes;
  std::deque<Process *> ready;
  size_t finished = 0;
  ucontext_t scheduler;
};

}  // namespace alluvion

namespace hls {

template <typename T>
class stream {
 public:
  explicit stream(const char * = "") {}
  stream(const stream &) = delete;

  void set_depth(size_t items) { depth = items; }

  T read() {
    if (queue.empty()) wait();
    T item = queue.front();
    queue.pop_front();
    wake();
    return item;
  }

  void write(const T &item) {
    if (queue.size() == depth) wait();
    queue.push_back(item);
    wake();
  }

  bool empty() { return give_up_turn(), queue.empty(); }
  bool full() { return give_up_turn(), queue.size() == depth; }
  bool read_nb(T &item) { return !empty() && (item = read(), true); }
  bool write_nb(const T &item) { return !full() && (write(item), true); }

 private:
  using Region = alluvion::Region;

  void wait() {
    if (!Region::current) std::abort();
    waiter = Region::current;
    Region::suspend();
  }

  void wake() {
    if (waiter) Region::wake(waiter);
    waiter = nullptr;
  }

  void give_up_turn() {
    if (!Region::current) return;
    Region::wake(Region::current);
    Region::suspend();
  }

  std::deque<T> queue;
  // A stream inside a user's own C++ has no limit, as in the vendor's simulation.
  size_t depth = -1;
  alluvion::Process *waiter = nullptr;
};

}  // namespace hls
