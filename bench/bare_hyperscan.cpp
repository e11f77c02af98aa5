// Hyperscan's streaming mode and nothing else.
//
// Its input has the count of patterns, a line of flags and expression for each, and then records of
// a stream's number, a size and so many bytes. For each number on its standard input it scans all
// that so many times, and prints the seconds and the matches.
#include <hs/hs.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

namespace {

struct Piece {
  size_t stream;
  size_t start;
  unsigned size;
};

hs_database_t* read_patterns(std::istream& file) {
  size_t count = 0;
  file >> count;
  std::vector<std::string> texts(count);
  std::vector<const char*> expressions;
  std::vector<unsigned> flags(count);
  std::vector<unsigned> numbers;
  for (unsigned n = 0; n < count; ++n) {
    std::getline((file >> flags[n]).ignore(), texts[n]);
    expressions.push_back(texts[n].c_str());
    numbers.push_back(n);
  }
  hs_database_t* database = nullptr;
  hs_compile_error_t* error = nullptr;
  hs_compile_multi(expressions.data(), flags.data(), numbers.data(), count, HS_MODE_STREAM, nullptr,
                   &database, &error);
  return database;
}

}  // namespace

int main(int count, char** arguments) {
  std::ifstream file(count == 2 ? arguments[1] : "", std::ios::binary);
  hs_database_t* database = read_patterns(file);
  hs_scratch_t* scratch = nullptr;
  if (!file || hs_alloc_scratch(database, &scratch) != HS_SUCCESS) {
    return 1;
  }
  std::string bytes;
  std::vector<Piece> pieces;
  std::vector<hs_stream_t*> streams;
  for (Piece piece{}; file >> piece.stream >> piece.size; pieces.push_back(piece)) {
    piece.start = bytes.size();
    bytes.resize(bytes.size() + piece.size);
    file.ignore().read(&bytes[piece.start], piece.size);
    streams.resize(std::max(streams.size(), piece.stream + 1));
  }
  size_t matches = 0;
  const auto note = [](unsigned, unsigned long long, unsigned long long, unsigned, void* total) {
    ++*static_cast<size_t*>(total);
    return 0;
  };
  for (long loops = 0; std::cin >> loops; matches = 0) {
    const auto start = std::chrono::steady_clock::now();
    for (; loops > 0; --loops) {
      for (hs_stream_t*& stream : streams) {
        hs_open_stream(database, 0, &stream);
      }
      for (const Piece& piece : pieces) {
        hs_scan_stream(streams[piece.stream], &bytes[piece.start], piece.size, 0, scratch, note,
                       &matches);
      }
      for (hs_stream_t* stream : streams) {
        hs_close_stream(stream, nullptr, nullptr, nullptr);
      }
    }
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
              << ' ' << matches << '\n'
              << std::flush;
  }
}
