#include "session/rules.hpp"

#include <algorithm>
#include <stdexcept>

#include "packet/messages.hpp"

namespace p4chain {
namespace {

constexpr uint32_t MAX_ROWS = 1U << 21U;

using ByteTests = std::vector<ByteTest>;

unsigned byte_of(Wide value, size_t from_right) {
  return static_cast<uint8_t>(value >> (8 * from_right));
}

// Cuts an interval into pieces that each fix some leading bytes, give the next a range, and leave
// the rest free. A piece that differs from the one before only in that range joins it.
void add_interval(const KeyField& field, Wide first, Wide last, std::vector<ByteTests>& rows) {
  while (true) {
    size_t free_bytes = 0;
    const auto low_bits = [](size_t bytes) { return (Wide{1} << (8 * bytes)) - 1; };
    while (free_bytes + 1 < field.size && (first & low_bits(free_bytes + 1)) == 0 &&
           (first | low_bits(free_bytes + 1)) <= last) {
      ++free_bytes;
    }
    ByteTests row;
    for (size_t byte = 0; byte + free_bytes < field.size; ++byte) {
      row.emplace_back(ByteTest{.offset = field.bytes[byte]})
          .allow(byte_of(first, field.size - 1 - byte));
    }
    const auto same = [](const ByteTest& a, const ByteTest& b) { return a.allowed == b.allowed; };
    if (!rows.empty() && rows.back().size() == row.size() &&
        std::equal(row.begin(), row.end() - 1, rows.back().begin(), same)) {
      rows.back().back().allow(byte_of(first, free_bytes));
    } else {
      rows.push_back(std::move(row));
    }
    first |= low_bits(free_bytes);
    if (first >= last) {
      return;
    }
    ++first;
  }
}

const KeyField& field_named(std::string_view name) {
  const auto* field = std::ranges::find(KEY_FIELDS, name, &KeyField::name);
  if (field == KEY_FIELDS.end()) {
    throw std::invalid_argument("this data plane has no field " + std::string(name));
  }
  return *field;
}

std::vector<ByteTests> rows_of(const proto::Box& box) {
  std::vector<ByteTests> rows(1);
  for (const proto::Box::Test& test : box.tests()) {
    std::vector<ByteTests> choices;
    for (const auto& [first, last] : intervals_from(test.values())) {
      add_interval(field_named(test.field()), first, last, choices);
    }
    if (rows.size() * choices.size() > MAX_ROWS) {
      throw std::length_error("an expression names too many separate addresses and ports");
    }
    std::vector<ByteTests> product;
    for (const ByteTests& row : rows) {
      for (const ByteTests& choice : choices) {
        ByteTests& both = product.emplace_back(row);
        both.insert(both.end(), choice.begin(), choice.end());
      }
    }
    rows = std::move(product);
  }
  return rows;
}

}  // namespace

Rules::Rules(const proto::Classifier& classifier) {
  uint32_t item = 0;
  for (const proto::Region& region : classifier.items()) {
    for (const proto::Box& box : region.boxes()) {
      for (const ByteTests& row : rows_of(box)) {
        classifier_.add_row(row);
        item_of_row_.push_back(item);
      }
      if (classifier_.rows() > MAX_ROWS) {
        throw std::length_error("a function's rules name too many separate addresses and ports");
      }
    }
    ++item;
  }
  item_of_row_.push_back(item);
  classifier_.finish();
}

}  // namespace p4chain
