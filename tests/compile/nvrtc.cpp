// Compiles every_path.cuh with NVRTC, which has no host header. Arguments are NVRTC's options.

#include <nvrtc.h>

#include <iostream>
#include <string>

int main(int count, char** arguments) {
  const std::string kernel = "vigil::detail::gpu::resident_kernel<every_path>";
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, "#include <every_path.cuh>", "handler.cu", 0, nullptr, nullptr);
  nvrtcAddNameExpression(program, kernel.c_str());
  nvrtcAddNameExpression(program, "vigil::detail::gpu::one_shot_kernel<every_path, OnGrid>");
  nvrtcAddNameExpression(program,
                         "vigil::detail::gpu::resident_kernel<vigil::detail::clustered<"
                         "vigil::detail::handler_traits<Handler<16>, Multiply>>>");
  nvrtcAddNameExpression(
      program, "vigil::detail::gpu::resident_kernel<vigil::detail::clustered<batch_paths>>");
  const nvrtcResult outcome = nvrtcCompileProgram(program, count - 1, arguments + 1);

  std::size_t log_bytes = 0;
  nvrtcGetProgramLogSize(program, &log_bytes);
  std::string log(log_bytes, '\0');
  nvrtcGetProgramLog(program, log.data());
  std::cout << log;
  const char* compiled = nullptr;
  nvrtcGetLoweredName(program, kernel.c_str(), &compiled);
  return outcome == NVRTC_SUCCESS && compiled != nullptr && log_bytes <= 1 ? 0 : 1;
}
