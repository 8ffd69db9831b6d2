// The one exception type of the native code. Every entry point catches it: see guarded().
#pragma once

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

namespace pyronn {

// The values are those of TensorFlow's and XLA's status codes.
enum class Code { kCancelled = 1, kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13 };

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

template <class... Parts>
[[noreturn]] void fail(Code code, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(code, message.str());
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(Code::kInvalidArgument, parts...);
}

// Runs `body`, and hands whatever it throws to `report(code, message)`.
template <class Body, class Report>
void guarded(const Body& body, const Report& report) noexcept {
  try {
    body();
  } catch (const Error& error) {
    report(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    report(Code::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    report(Code::kInternal, error.what());
  }
}

}  // namespace pyronn
