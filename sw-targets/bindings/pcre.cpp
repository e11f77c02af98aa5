// The Python module p4chain.functions._pcre; _pcre.pyi describes it.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <nanobind/nanobind.h>
#include <pcre2.h>

#include <array>

namespace nb = nanobind;

namespace {

uint32_t group_count(const nb::bytes& pattern, uint32_t flags) {
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(static_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   flags | PCRE2_NEVER_UTF, &error, &offset, nullptr);
  if (code == nullptr) {
    std::array<char, 256> message{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    PyErr_SetObject(PyExc_ValueError, nb::make_tuple(nb::str(message.data()), offset).ptr());
    throw nb::python_error();
  }
  uint32_t count = 0;
  pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &count);
  pcre2_code_free(code);
  return count;
}

}  // namespace

NB_MODULE(_pcre, module) { module.def("group_count", group_count); }
