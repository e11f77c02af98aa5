#include "stream/regex.hpp"

#include <array>
#include <stdexcept>
#include <string>

namespace p4chain::stream {
namespace {

// A few milliseconds.
constexpr uint32_t MAX_MATCH_STEPS = 1'000'000;
constexpr uint32_t MAX_MATCH_KIBIBYTES = 4096;

struct Workspace {
  Workspace() {
    if (data == nullptr || context == nullptr) {
      throw std::bad_alloc();
    }
    pcre2_set_match_limit(context, MAX_MATCH_STEPS);
    pcre2_set_heap_limit(context, MAX_MATCH_KIBIBYTES);
    pcre2_jit_stack_assign(context, nullptr, stack);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  ~Workspace() {
    pcre2_jit_stack_free(stack);
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
  }

  pcre2_match_data* data = pcre2_match_data_create(Regex::MAX_GROUPS, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_jit_stack* stack =
      pcre2_jit_stack_create(32 << 10, size_t{MAX_MATCH_KIBIBYTES} << 10U, nullptr);
};

}  // namespace

Regex::Regex(std::string_view pattern, uint32_t flags, bool is_for_streams) {
  int error = 0;
  size_t place = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                            flags | PCRE2_NEVER_UTF, &error, &place, nullptr));
  if (!code_) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    throw std::invalid_argument(reinterpret_cast<const char*>(message.data()));
  }
  // Where memory may not be executed, it is interpreted.
  pcre2_jit_compile(code_.get(),
                    PCRE2_JIT_COMPLETE | (is_for_streams ? PCRE2_JIT_PARTIAL_HARD : 0));
}

Regex::Match Regex::search(std::string_view text, size_t from, uint32_t flags) const {
  thread_local const Workspace workspace;
  const int result =
      pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()),
                  text.size(), from, flags, workspace.data, workspace.context);
  const size_t* edges = pcre2_get_ovector_pointer(workspace.data);
  if (result >= 0) {
    return {.outcome = Outcome::found,
            .edges = {edges, 2 * (result == 0 ? MAX_GROUPS : static_cast<size_t>(result))}};
  }
  if (result == PCRE2_ERROR_PARTIAL) {
    return {.outcome = Outcome::partial, .edges = {edges, 2}};
  }
  return {.outcome = result == PCRE2_ERROR_NOMATCH ? Outcome::none : Outcome::too_hard,
          .edges = {}};
}

}  // namespace p4chain::stream
