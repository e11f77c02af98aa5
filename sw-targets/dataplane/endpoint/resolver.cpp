// Names to addresses. The C library blocks, so each question gets a thread.
#include <netdb.h>
#include <netinet/in.h>

#include <atomic>
#include <thread>

#include "endpoint/proxy.hpp"

namespace p4chain::endpoint {
namespace {

constexpr unsigned MOST_QUESTIONS = 64;
constexpr size_t MOST_ADDRESSES = 8;
constexpr size_t LONGEST_NAME = 255;
constexpr uint64_t ANSWER_PATIENCE = 30 * SECOND;

constinit std::atomic<unsigned> open_questions = 0;

struct Question {
  void ask(int flags) {
    addrinfo hints{};
    hints.ai_family = is_ipv6 ? AF_INET6 : AF_INET;
    hints.ai_socktype = SOCK_STREAM;
    hints.ai_flags = flags;
    addrinfo* found = nullptr;
    if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) {
      return;
    }
    for (addrinfo* each = found; each != nullptr && hosts.size() < MOST_ADDRESSES;
         each = each->ai_next) {
      Host& host = hosts.emplace_back(Host{.address = {}, .port = port});
      const size_t at =
          is_ipv6 ? offsetof(sockaddr_in6, sin6_addr) : offsetof(sockaddr_in, sin_addr);
      memcpy(host.address.data(), reinterpret_cast<char*>(each->ai_addr) + at, is_ipv6 ? 16 : 4);
    }
    freeaddrinfo(found);
  }

  std::string name;
  uint16_t port = 0;
  bool is_ipv6 = false;
  std::vector<Host> hosts;
  std::atomic<bool> is_answered = false;
};

bool begin_asking(const std::shared_ptr<Question>& question) {
  if (++open_questions <= MOST_QUESTIONS) {
    try {
      std::thread([question] {
        question->ask(0);
        question->is_answered = true;
        --open_questions;
      }).detach();
      return true;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it is tried again
    }
  }
  --open_questions;
  return false;
}

}  // namespace

Task<std::vector<Host>> ProxyStage::resolve(std::string name, uint16_t port) {
  if (name.size() > LONGEST_NAME || name.find('\0') != std::string::npos) {
    co_return {};
  }
  const auto question = std::make_shared<Question>();
  question->name = std::move(name);
  question->port = port;
  question->is_ipv6 = connection().is_ipv6;
  question->ask(AI_NUMERICHOST);
  if (!question->hosts.empty() || proxy.context.is_replay) {
    co_return question->hosts;
  }
  bool is_asked = false;
  for (const uint64_t end = now() + ANSWER_PATIENCE; now() < end && !question->is_answered;) {
    is_asked = is_asked || begin_asking(question);
    co_await sleep(std::chrono::milliseconds(1));
  }
  co_return question->is_answered ? question->hosts : std::vector<Host>();
}

}  // namespace p4chain::endpoint
