// Runs camera frames through twelve stages: one request with grid syncs replaces twelve launches.

#include <algorithm>
#include <cstdio>
#include <vector>

#include "../sample.hpp"
#include "camera.hpp"
#include "frames.hpp"

namespace {

constexpr std::size_t frame_count = 305;

double median(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

void compare_at(vigil::device where, int width, int height) {
  std::printf("\n%zu frames of %d × %d\n", frame_count, width, height);
  const Camera camera{where, width, height};
  std::vector<std::uint32_t> expected(Camera::loop);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = reference_checksum(camera.on_host(i), width);
  }
  const auto pixels = static_cast<std::uint32_t>(width * height);
  auto images = vigil::buffer<std::uint8_t>::on_device(where, std::size_t{2} * pixels);
  const Scratch scratch{static_cast<std::uint32_t>(width), pixels, images.view()};

  // A frame's time includes uploading the next, which goes on while this one is processed.
  const auto measure = [&](vigil::sampler& round, auto process) {
    camera.begin_upload(0);
    camera.finish_upload();
    for (std::size_t frame = 0; round.more(); ++frame) {
      const std::uint32_t checksum = round.time([&] {
        camera.begin_upload(frame + 1);
        const std::uint32_t sum = process(Process{camera.on_device(frame)});
        camera.finish_upload();
        return sum;
      });
      vigil::sampler::check(checksum == expected[frame % Camera::loop]);
    }
  };

  vigil::contest contest{{.rounds = where.is_cuda() ? 5U : 1U,
                          .round_samples = frame_count,
                          .round_time = std::chrono::minutes{1}}};
  std::vector<double> last_film;
  contest.add("vigil", [&](vigil::sampler& round) {
    const auto pipeline = start_pipeline(
        where, scratch, pixels < 1 << 18 ? vigil::options{} : sample::on_every_sm(where));
    measure(round, [&](const Process& request) { return pipeline.call(request).value(); });
    last_film.assign(round.samples().begin(), round.samples().end());
  });
  for (const bool as_graph : {false, true}) {
    if (!where.is_cuda()) break;
    contest.add(as_graph ? "graph" : "streams", [&, as_graph](vigil::sampler& round) {
      measure(round, make_launched_pipeline(where, scratch, as_graph));
    });
  }
  std::vector<std::uint8_t> host_images(images.size());
  const Scratch host_scratch{
      scratch.width, pixels, {vigil::device::host(), host_images.data(), host_images.size()}};
  for (const bool all_cores : {false, true}) {
    contest.add("cpu", [&, all_cores](vigil::sampler& round) {
      for (std::size_t frame = 0; frame < 60 && round.more(); ++frame) {
        const std::uint32_t checksum = round.time(
            [&] { return process_on_cpu(camera.on_host(frame).data(), host_scratch, all_cores); });
        vigil::sampler::check(checksum == expected[frame % Camera::loop]);
      }
    });
  }
  sample::run_and_print(contest);
  std::printf("vigil's p50 is %.2f µs over its first 20 frames and %.2f µs over its last 20.\n",
              median(std::span{last_film}.first(20)), median(std::span{last_film}.last(20)));
}

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("A frame pipeline of 12 stages");
  if (where.is_cuda()) {
    compare_at(where, 256, 256);
    compare_at(where, 1920, 1080);
  } else {
    compare_at(where, 48, 32);
  }
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
