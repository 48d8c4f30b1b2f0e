// Softmax and layer norm, with as much of a row in registers as fits.
#include "chunks.cuh"
#include "softmax.cuh"

// This has the form of Softmax. Summaries join by the formula of Chan, Golub and LeVeque.
struct alignas(16) LayerNorm {
  float count, mean;
  float squares; // The sum of those of x - mean.

  __device__ static LayerNorm of_nothing() {
    return {};
  }

  template <typename Row> __device__ static void normalise(Row row, float *results) {
    of(row).apply(row, results);
  }

  template <typename Row> __device__ static LayerNorm of(Row row) {
    float count = row.stop - row.start;
    float mean = row.sum() / count;
    return {count, mean, row.map([=](float x) { return (x - mean) * (x - mean); }).sum()};
  }

  __device__ LayerNorm operator+(LayerNorm other) const {
    float share = other.count / fmaxf(count + other.count, 1);
    float gap = other.mean - mean;
    return {count + other.count, mean + gap * share,
            squares + other.squares + gap * gap * count * share};
  }

  template <typename Row> __device__ void apply(Row row, float *results) const {
    float scale = rsqrtf(squares / count + 1e-5f);
    row.map([scale, mean = mean](float x) { return (x - mean) * scale; }).store(results);
  }
};

template <typename Norm, typename Owner> void launch_teams(Array<float> xs, float *results) {
  Owner::for_each_job(xs.rows, [=] __device__(int row) {
    int start = row * xs.columns;
    Norm::normalise(hold<Owner>(0, xs.columns, Read<float>{xs.at + start}), results + start);
  });
}

// Takes the first of the teams that holds a whole row, or else the last.
template <typename Norm, typename Owner, typename... Larger>
void launch_fitting(Array<float> xs, float *results) {
  if constexpr (sizeof...(Larger) > 0) {
    if (xs.columns > Owner::span) {
      return launch_fitting<Norm, Larger...>(xs, results);
    }
  }
  launch_teams<Norm, Owner>(xs, results);
}

template <typename Norm, typename... Owners> void by_team(Call &call) {
  auto xs = call.argument<float>();
  float *results = call.allocate<float>(xs.count);
  call.run([&] { launch_fitting<Norm, Owners...>(xs, results); });
  call.result(results, xs.shape);
}

template <typename Norm> void by_warp(Call &call) {
  by_team<Norm, Team<16, 8>, Team<warp_size, 12>, Team<warp_size, 24>, Team<warp_size, 32>>(call);
}

template <typename Norm> void by_block(Call &call) {
  by_team<Norm, Team<128, 8>, Team<256, 16>, Team<512, 32>, Team<1024, 32>>(call);
}

// The first launch sums up each chunk. In the second, each warp joins the summaries of its row.
template <typename Norm> void by_chunk(Call &call) {
  using Owner = Chunks::Owner;
  auto xs = call.argument<float>();
  float *results = call.allocate<float>(xs.count);
  Chunks chunks{xs.rows, xs.columns};
  int in_row = chunks.in_row();
  Norm *summaries = call.allocate<Norm>(xs.rows * in_row);
  call.run([&] {
    chunks.for_each([=] __device__(int row, int start, int stop) {
      Norm summary = Norm::of(hold<Owner>(start, stop, Read<float>{xs.at + row * xs.columns}));
      if (Owner::is_leader()) {
        summaries[row * in_row + blockIdx.x] = summary;
      }
    });
    chunks.for_each([=] __device__(int row, int start, int stop) {
      auto chunk = hold<Owner>(start, stop, Read<float>{xs.at + row * xs.columns});
      auto load = [&](int other) { return summaries[row * in_row + other]; };
      Norm whole = Team<warp_size, 2>::reduce(0, in_row, load, Norm::of_nothing(), Add{});
      whole.apply(chunk, results + row * xs.columns);
    });
  });
  call.result(results, xs.shape);
}

VARIANT(softmax_by_warp) {
  by_warp<Softmax>(call);
}

VARIANT(softmax_by_block) {
  by_block<Softmax>(call);
}

VARIANT(softmax_by_chunk) {
  by_chunk<Softmax>(call);
}

VARIANT(layer_norm_by_warp) {
  by_warp<LayerNorm>(call);
}

VARIANT(layer_norm_by_block) {
  by_block<LayerNorm>(call);
}

VARIANT(layer_norm_by_chunk) {
  by_chunk<LayerNorm>(call);
}
