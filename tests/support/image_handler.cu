// The handler of the image that c_test.cpp starts.

#include <vigil/start.hpp>

template <class T, std::size_t Size>
struct Add {
  T items[Size];
  using response = std::array<T, Size>;
};

struct Count {
  vigil::view<int> gate;  ///< If there is one, the handler waits for it.
  using response = vigil::list<int, 40>;
};

/// It has lists in every place that C can put one.
struct CountItems {
  vigil::list<int, 2> first;
  float between[3];
  struct {
    int before;
    std::array<vigil::list<int, 2>, 2> pair;
  } nested;
  vigil::list<vigil::list<int, 2>, 1> last;
  using response = int;
};

// The test opens the gate while the handler reads it.
VIGIL_HOST_DEVICE inline int load(const int* word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile int*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
}

struct Adder {
  static constexpr bool runs_on_host = true;
  int step = 1;
  struct state {
    int count = 2;
  };

  template <class T, std::size_t Size>
  VIGIL_HOST_DEVICE void operator()(vigil::solo team, const Add<T, Size>& add,
                                    std::array<T, Size>& out) const {
    if (add.items[0] == 13) team.fail(-13);
    for (std::size_t i = 0; i < Size; ++i) out[i] = add.items[i] + step;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo team, const Count& request, Count::response& out,
                                    state& kept) const {
    while (!request.gate.empty() && load(request.gate.data()) == 0 && !team.stop_requested()) {
    }
    for (int i = 0; i < kept.count && out.push_back(i);) ++i;
    ++kept.count;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo, const CountItems& request, int& out) const {
    out = static_cast<int>(request.first.size() + request.nested.pair[1].size());
  }
};

// An image may come from a file that also serves C++.
auto start_adder(vigil::device where) { return vigil::start<Count>(where, Adder{}); }
