#include "functions/ips/scanner.hpp"

#include <algorithm>
#include <stdexcept>

namespace p4chain::stream {
namespace {

using Database = std::unique_ptr<hs_database_t, decltype(&hs_free_database)>;

hs_database_t* database_in(const Pages<char>& pages) {
  return reinterpret_cast<hs_database_t*>(pages.data());
}

bool is_scannable(const Pattern& pattern) {
  hs_expr_info_t* info = nullptr;
  hs_compile_error_t* error = nullptr;
  const bool is_usable =
      (pattern.flags & HS_FLAG_PREFILTER) == 0 ||
      (hs_expression_info(pattern.expression.c_str(), pattern.flags, &info, &error) == HS_SUCCESS &&
       info->min_width != 0);
  free(info);  // NOLINT(*-no-malloc): Hyperscan's
  hs_free_compile_error(error);
  return is_usable;
}

// Gives null, and the pattern that is to blame.
Database compile(const std::vector<Pattern>& patterns, size_t& culprit) {
  std::vector<const char*> expressions;
  std::vector<unsigned> flags;
  std::vector<unsigned> rules;
  for (const Pattern& pattern : patterns) {
    expressions.push_back(pattern.expression.c_str());
    flags.push_back(pattern.flags);
    rules.push_back(pattern.rule);
  }
  hs_database_t* database = nullptr;
  hs_compile_error_t* error = nullptr;
  if (hs_compile_multi(expressions.data(), flags.data(), rules.data(),
                       static_cast<unsigned>(rules.size()), HS_MODE_STREAM, nullptr, &database,
                       &error) != HS_SUCCESS) {
    const std::string message = error->message;
    culprit = static_cast<size_t>(error->expression);
    hs_free_compile_error(error);
    if (culprit >= patterns.size()) {
      throw std::invalid_argument("Hyperscan cannot take the rules: " + message);
    }
  }
  return {database, hs_free_database};
}

// A scan reads all over it.
std::unique_ptr<Pages<char>> in_huge_pages(const hs_database_t& database) {
  size_t size = 0;
  hs_database_size(&database, &size);
  auto pages = std::make_unique<Pages<char>>(size);
  char* bytes = nullptr;
  const bool is_moved = hs_serialize_database(&database, &bytes, &size) == HS_SUCCESS &&
                        hs_deserialize_database_at(bytes, size, database_in(*pages)) == HS_SUCCESS;
  free(bytes);  // NOLINT(*-no-malloc): Hyperscan's
  if (!is_moved) {
    throw std::bad_alloc();
  }
  return pages;
}

}  // namespace

Scanner::Scanner(std::vector<Pattern>& patterns, unsigned cores) : desks_(cores) {
  std::vector<Pattern> taken;
  std::vector<Pattern> refused;
  unsigned rules = 0;
  for (Pattern& pattern : patterns) {
    rules = std::max(rules, pattern.rule + 1);
    (is_scannable(pattern) ? taken : refused).push_back(std::move(pattern));
  }
  while (!taken.empty() && !database_) {
    size_t culprit = 0;
    if (const Database compiled = compile(taken, culprit)) {
      database_ = in_huge_pages(*compiled);
    } else {
      refused.push_back(std::move(taken[culprit]));
      taken.erase(taken.begin() + static_cast<ptrdiff_t>(culprit));
    }
  }
  patterns = std::move(refused);
  if (!database_) {
    return;
  }
  hs_stream_size(database_in(*database_), &cursor_bytes_);
  for (Desk& desk : desks_) {
    hs_scratch_t* scratch = nullptr;
    if (hs_alloc_scratch(database_in(*database_), &scratch) != HS_SUCCESS) {
      throw std::bad_alloc();
    }
    desk.scratch.reset(scratch);
    desk.is_hit.resize(rules);
  }
}

const std::vector<unsigned>& Scanner::scan(Cursor& cursor, std::string_view bytes,
                                           unsigned core) const {
  Desk& desk = desks_[core];
  for (const unsigned rule : desk.hits) {
    desk.is_hit[rule] = false;
  }
  desk.hits.clear();
  if (!database_ || bytes.empty()) {
    return desk.hits;
  }
  if (hs_stream_t* state = nullptr; !cursor.state_) {
    if (hs_open_stream(database_in(*database_), 0, &state) != HS_SUCCESS) {
      throw std::bad_alloc();
    }
    cursor.state_.reset(state);
  }
  const auto note = [](unsigned rule, unsigned long long, unsigned long long, unsigned,
                       void* given) {
    if (Desk& own = *static_cast<Desk*>(given); !own.is_hit[rule]) {
      own.is_hit[rule] = true;
      own.hits.push_back(rule);
    }
    return 0;
  };
  if (hs_scan_stream(cursor.state_.get(), bytes.data(), static_cast<unsigned>(bytes.size()), 0,
                     desk.scratch.get(), note, &desk) != HS_SUCCESS) {
    throw std::runtime_error("Hyperscan failed");
  }
  return desk.hits;
}

void Scanner::restart(Cursor& cursor) {
  if (cursor.state_) {
    hs_reset_stream(cursor.state_.get(), 0, nullptr, nullptr, nullptr);
  }
}

}  // namespace p4chain::stream
