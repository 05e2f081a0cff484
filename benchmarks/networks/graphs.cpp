// The graphs of graphs.py. Usage: graphs NAME SIZE ITEMS; prints the seconds and the sum.
// With -DSYSTEMC each kernel is a thread on sc_fifos of depth 2. Without it the kernels run one
// after another on unbounded queues, as vendors' C simulation runs them.
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <deque>
#include <functional>
#include <string>
#include <vector>

using Word = uint32_t;
constexpr Word MIX = 2654435761u, END = 0;

#ifdef SYSTEMC
#define SC_INCLUDE_DYNAMIC_PROCESSES
#include <systemc>
struct Link {
  sc_core::sc_fifo<Word> fifo{2};
  void put(Word item) { fifo.write(item); }
  Word get() { return fifo.read(); }
};
#else
struct Link {
  std::deque<Word> queue;
  void put(Word item) { queue.push_back(item); }
  Word get() {
    Word item = queue.front();
    queue.pop_front();
    return item;
  }
};
#endif

static std::deque<Link> links;
static std::vector<std::function<Word()>> kernels;

static Link *make_links(Word count, std::vector<Link *> &made) {
  while (count--) made.push_back(&links.emplace_back());
  return made.back();
}

static void add_pipeline(Word stages, Word items) {
  std::vector<Link *> link;
  Link *last = make_links(stages + 1, link), *first = link[0];
  kernels.push_back([=] {
    for (Word k = 0; k < items; k++) first->put(k * MIX);
    return 0;
  });
  for (Word i = 0; i < stages; i++)
    kernels.push_back([=, in = link[i], out = link[i + 1]] {
      for (Word k = 0; k < items; k++) out->put(in->get() * 3 + i);
      return 0;
    });
  kernels.push_back([=] {
    Word total = 0;
    for (Word k = 0; k < items; k++) total += last->get();
    return total;
  });
}

static void add_systolic(Word size, Word items) {
  std::vector<Link *> east, south;
  make_links(size, east), make_links(size, south);
  auto feed = [=](Link *out, Word seed) {
    kernels.push_back([=] {
      for (Word k = 0; k < items; k++) out->put((seed + k) * MIX);
      return 0;
    });
  };
  auto drain = [=](Link *in) {
    kernels.push_back([=] {
      Word total = 0;
      for (Word k = 0; k < items; k++) total += in->get();
      return total;
    });
  };
  for (Word i = 0; i < size; i++) feed(east[i], 7919 * (i + 1)), feed(south[i], 104729 * (i + 1));
  for (Word i = 0; i < size; i++)
    for (Word j = 0; j < size; j++) {
      Link *west = east[i], *north = south[j];
      Link *right = east[i] = &links.emplace_back(), *down = south[j] = &links.emplace_back();
      kernels.push_back([=] {
        Word total = 0;
        for (Word k = 0; k < items; k++) {
          Word a = west->get(), b = north->get();
          total += a * b;
          right->put(a), down->put(b);
        }
        return total;
      });
    }
  for (Word i = 0; i < size; i++) drain(east[i]), drain(south[i]);
}

static void add_filters(Word stages, Word items) {
  std::vector<Link *> link;
  Link *last = make_links(stages + 1, link), *first = link[0];
  kernels.push_back([=] {
    for (Word k = 0; k < items; k++) first->put(k * MIX | 1);
    first->put(END);
    return 0;
  });
  for (Word i = 0; i < stages; i++)
    kernels.push_back([=, in = link[i], out = link[i + 1]] {
      for (Word item; (item = in->get()) != END;)
        if ((item >> (28 - i)) & 15) out->put(item);
      out->put(END);
      return 0;
    });
  kernels.push_back([=] {
    Word total = 0;
    for (Word item; (item = last->get()) != END;) total += item;
    return total;
  });
}

static void add_router(Word lanes, Word items) {
  std::vector<Link *> before, after;
  Link *choices = &links.emplace_back();
  make_links(lanes, before), make_links(lanes, after);
  kernels.push_back([=] {
    for (Word k = 0; k < items; k++) {
      Word item = k * MIX | 1, lane = (item >> 24) % lanes;
      choices->put(lane), before[lane]->put(item);
    }
    for (Link *lane : before) lane->put(END);
    return 0;
  });
  for (Word i = 0; i < lanes; i++)
    kernels.push_back([=, in = before[i], out = after[i]] {
      for (Word item; (item = in->get()) != END;) out->put(item * 3 + i);
      return 0;
    });
  kernels.push_back([=] {
    Word total = 0;
    for (Word k = 0; k < items; k++) total = total * 5 + after[choices->get()]->get();
    return total;
  });
}

static void add_feedback(Word stages, Word items) {
  std::vector<Link *> link;
  Link *last = make_links(stages + 1, link), *first = link[0];
  kernels.push_back([=] {
    Word value = 1;
    for (Word k = 0; k < items; k++) first->put(value | 1), value = last->get();
    first->put(END);
    return value + last->get();
  });
  for (Word i = 0; i < stages; i++)
    kernels.push_back([=, in = link[i], out = link[i + 1]] {
      for (Word item; (item = in->get()) != END;) out->put(item * MIX + 2 * i);
      out->put(END);
      return 0;
    });
}

#ifdef SYSTEMC
int sc_main(int, char **arguments) {
#else
int main(int, char **arguments) {
#endif
  std::string name = arguments[1];
  auto add = name == "pipeline"   ? add_pipeline
             : name == "systolic" ? add_systolic
             : name == "filters"  ? add_filters
             : name == "router"   ? add_router
                                  : add_feedback;
  add(std::stoul(arguments[2]), std::stoul(arguments[3]));
  Word sum = 0;
  auto run = [&](auto &kernel) {
    Word total = kernel();
    sum += total;
  };
#ifdef SYSTEMC
  for (auto &kernel : kernels) sc_core::sc_spawn([&] { run(kernel); });
  auto start = std::clock();
  sc_core::sc_start();
#else
  auto start = std::clock();
  for (auto &kernel : kernels) run(kernel);
#endif
  // Processor time, so that other load does not count against these longer runs.
  std::printf("%.9f %u\n", double(std::clock() - start) / CLOCKS_PER_SEC, sum);
  return 0;
}
