// Stands in for XLS's channels and memories in C simulation.
#pragma once

#include <deque>

enum __xls_channel_dir { __xls_channel_dir_In, __xls_channel_dir_Out };

template <typename T, __xls_channel_dir>
class __xls_channel {
 public:
  void write(T item) { items.push_back(item); }
  T read() {
    T item = items.at(0);
    items.pop_front();
    return item;
  }

 private:
  std::deque<T> items;
};

template <typename T, unsigned long long Size>
class __xls_memory {
 public:
  T &operator[](long long address) { return words[address]; }

 private:
  T words[Size];
};
