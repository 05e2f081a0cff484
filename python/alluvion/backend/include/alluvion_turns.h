// Runs a region's kernels in C simulation. A vendor's own runs them one after another, which cannot
// follow a feedback loop; here they take turns, as in alluvion's simulator. This is C++11.
#ifndef ALLUVION_TURNS_H
#define ALLUVION_TURNS_H

#include <cstdlib>
#include <deque>
#include <functional>
#include <memory>

// Apple's header insists on this macro. Set any earlier, it would hide names that the others need.
#if defined(__APPLE__) && !defined(_XOPEN_SOURCE)
#define _XOPEN_SOURCE 600
#include <ucontext.h>
#undef _XOPEN_SOURCE
#else
#include <ucontext.h>
#endif

// Apple marks these functions as deprecated.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace alluvion {

// For a task whose needs are not known. Only the pages that it touches take memory.
constexpr size_t TASK_STACK = 16 << 20;

class Region;

struct Context : ucontext_t {
#ifdef __APPLE__
  // Apple's functions save the registers here, but its type has the room only if the macro came first.
  _STRUCT_MCONTEXT registers;
#endif
};

struct Process {
  Region *region;
  std::function<void()> body;
  std::unique_ptr<char[]> stack;
  Context context;
};

class Region {
 public:
  static Process *&current() {
    static Process *running = nullptr;
    return running;
  }

  void spawn(size_t stack_bytes, std::function<void()> body) {
    processes.emplace_back();
    Process &process = processes.back();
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
    Process *outer = current();
    while (!ready.empty()) {
      current() = ready.front();
      ready.pop_front();
      swapcontext(&scheduler, &current()->context);
    }
    current() = outer;
    // The simulator has already run this call, and would have reported a deadlock.
    if (finished != processes.size()) std::abort();
  }

  static void wake(Process *process) { process->region->ready.push_back(process); }

  static void suspend() { swapcontext(&current()->context, &current()->region->scheduler); }

 private:
  static void start() {
    current()->body();
    current()->region->finished++;
  }

  std::deque<Process> processes;
  std::deque<Process *> ready;
  size_t finished = 0;
  Context scheduler;
};

// It has the calls of `hls::stream`, and those of `ac_channel`.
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
  bool nb_read(T &item) { return read_nb(item); }
  bool nb_write(T &item) { return write_nb(item); }

 private:
  void wait() {
    if (!Region::current()) std::abort();
    waiter = Region::current();
    Region::suspend();
  }

  void wake() {
    if (waiter) Region::wake(waiter);
    waiter = nullptr;
  }

  void give_up_turn() {
    if (!Region::current()) return;
    Region::wake(Region::current());
    Region::suspend();
  }

  std::deque<T> queue;
  // A stream inside a user's own C++ has no limit, as in the vendor's simulation.
  size_t depth = -1;
  Process *waiter = nullptr;
};

}  // namespace alluvion

#pragma GCC diagnostic pop
#endif
