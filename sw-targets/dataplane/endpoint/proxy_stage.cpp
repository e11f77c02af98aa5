// One function's coroutine in one session.
#include <stdexcept>

#include "endpoint/proxy.hpp"

namespace p4chain::endpoint {

ProxyStage::~ProxyStage() {
  task_ = {};
  if (client_ != nullptr) {
    client_->reset();
    client_->release();
  }
}

uint64_t ProxyStage::now() const { return proxy.now(); }

void ProxyStage::park(std::coroutine_handle<> coroutine, const Condition& until,
                      uint64_t deadline) {
  parked_ = coroutine;
  until_ = &until;
  deadline_ = deadline;
}

bool ProxyStage::run() {
  if (!has_begun_) {
    const Service* service = proxy.use(author).service.get();
    task_ = service != nullptr ? service->serve(*this) : run_filters(*this);
    has_begun_ = true;
    task_.await_ready();
  } else if (parked_ && (deadline_ <= now() || until_->is_met())) {
    deadline_ = NEVER;
    std::exchange(parked_, {}).resume();
  } else {
    return false;
  }
  if (task_.is_done()) {
    task_.await_resume();
  }
  return true;
}

Connection ProxyStage::connection() const {
  return stream::connection_of(proxy.use(author).flow, false);
}

void ProxyStage::alert(std::string_view message, stream::Alert::Kind kind) {
  proxy.context.alerts.push_back({.author = author,
                                  .direction = stream::TO_SERVER,
                                  .text = std::string(message.substr(0, stream::MAX_MESSAGE_BYTES)),
                                  .kind = kind});
}

Channel& ProxyStage::answer() {
  if (client_ == nullptr) {
    throw std::logic_error("the client has been accepted already");
  }
  client_->accept();
  return *std::exchange(client_, nullptr);
}

Channel& ProxyStage::dial(const Host& host) {
  const uint8_t family = proxy.use(author).flow.family;
  return proxy.dial({.address = Address::read(family, host.address.data()), .port = host.port});
}

Channel& ProxyStage::dial_onward() {
  unsigned next = author + 1;
  while (!proxy.use(author).service && next < proxy.size() && !proxy.use(next).service) {
    ++next;
  }
  return proxy.open_stage(next);
}

}  // namespace p4chain::endpoint
