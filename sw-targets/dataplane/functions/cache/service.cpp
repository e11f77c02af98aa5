// Reading requests, and answering them from the store.
#include "functions/cache/service.hpp"

#include "functions/cache/exchange.hpp"

namespace p4chain::endpoint {
namespace {

constexpr auto HEAD_TIME = std::chrono::seconds(60);

}  // namespace

bool persists(const Head& head) {
  const std::optional<std::string> field = head.get("Connection");
  if (!field || stream::is_same_word(*field, "keep-alive")) {
    return field || !head.is_old();
  }
  return !head.lists("Connection", "close") &&
         (!head.is_old() || head.lists("Connection", "keep-alive"));
}

Task<> Cache::serve(Call& call) const {
  Socket client = co_await call.accept();
  Socket server;
  for (bool is_first = true, goes_on = true; goes_on;) {
    co_await call.until(
        [&] { return client.is_readable() || (server.exists() && server.is_readable()); });
    // It has closed, or says what nobody has asked for.
    if (server.exists() && server.is_readable()) {
      server = {};
    } else if (client.size() == 0) {
      break;
    } else {
      // Not in this frame, which is all that an idle connection keeps.
      const auto exchange = std::make_unique<Exchange>(stage_of(call), store, client, server,
                                                       std::exchange(is_first, false));
      goes_on = co_await exchange->run();
    }
  }
}

Exchange::Exchange(ProxyStage& stage, Store& store, Socket& client, Socket& server, bool is_first)
    : stage_(stage),
      store_(store),
      client_(client),
      server_(server),
      charge_(stage.proxy.context.account) {
  dialogue_.has_request = !is_first;
}

// Gives `head_start` while more must come.
Exchange::Part Exchange::read_request_head() {
  Part part = Part::head_start;
  while (client_.size() != 0 && (part == Part::head_start || part == Part::framing)) {
    const stream::HttpParser::Step step = request_.next(client_.piece());
    part = step.part;
    if (part == Part::head) {
      client_.consume(step.size);
    } else if (part != Part::opaque) {
      unfinished_.take(pipe_of(client_.channel()).in, step.size);
    }
  }
  charge_.set(sizeof *this + request_.memory());
  if (part == Part::head_start && !request_.is_likely_http()) {
    return Part::opaque;
  }
  return part == Part::framing && unfinished_.size() > stream::MAX_HEAD_BYTES ? Part::malformed
                                                                              : part;
}

Task<bool> Exchange::run() {
  client_.expire_in(HEAD_TIME);
  Part part = read_request_head();
  while (part == Part::head_start) {
    const bool has_more = co_await client_.readable();
    if (!has_more) {
      co_return refuse("408 Request Timeout");
    }
    part = read_request_head();
  }
  client_.expire_never();
  if (part == Part::opaque) {
    co_return co_await tunnel();
  }
  if (part != Part::head || request_.head.version.empty()) {
    co_return part == Part::framing || refuse("400 Bad Request");
  }
  unfinished_.clear();
  look_up();
  const Directives wishes(request_.head);
  if (stored_ && stored_->freshness.serves(wishes, second())) {
    store_.count(Store::HIT);
    co_return co_await send_stored(stored_, "hit");
  }
  if (wishes.only_if_cached) {
    co_return refuse("504 Gateway Timeout");
  }
  is_cacheable_ &= !wishes.no_store;
  co_return co_await fetch();
}

// A client chooses both the address and the name, so neither alone may pick an entry.
void Exchange::look_up() {
  const Head& head = request_.head;
  const std::string authority = head.authority();
  locator_.url = url_key(stream::host_of(authority), head.target);
  is_cacheable_ = request_.framing == stream::Framing::none && is_cacheable(head);
  if (!is_cacheable_) {
    return;
  }
  const Host server = stage_.connection().server;
  const Decryption* tls = stage_.proxy.decryption.get();
  locator_.origin.assign(reinterpret_cast<const char*>(&server), sizeof server)
      .append(tls != nullptr ? "s" + tls->server_name : "")
      .append("\n")
      .append(authority);
  stored_ = store_.find(locator_, head);
}

std::string Exchange::head_of(const Entry& entry, bool is_unchanged) const {
  if (!is_unchanged) {
    return entry.text;
  }
  std::string text = "HTTP/1.1 304 Not Modified\r\n";
  for (const char* name :
       {"Date", "ETag", "Last-Modified", "Cache-Control", "Expires", "Vary", "Content-Location"}) {
    if (const std::optional<std::string> value = entry.head.get(name)) {
      text.append(name).append(": ").append(*value).append("\r\n");
    }
  }
  for (const stream::Field& field : entry.head.fields) {
    if (stream::is_same_word(field.name, "Set-Cookie")) {
      text.append("Set-Cookie: ").append(field.value).append("\r\n");
    }
  }
  return text;
}

Task<bool> Exchange::send_stored(std::shared_ptr<const Entry> entry, std::string_view status) {
  const Head& request = request_.head;
  const bool is_unchanged = is_unchanged_for(request, entry->head);
  const bool goes_on = persists(request);
  std::string head = head_of(*entry, is_unchanged);
  head.append("Age: ").append(std::to_string(entry->freshness.age(second())));
  head.append("\r\nCache-Status: p4chain; ").append(status);
  if (!goes_on || request.is_old()) {
    head.append(goes_on ? "\r\nConnection: keep-alive" : "\r\nConnection: close");
  }
  bool is_well = co_await client_.write(head.append("\r\n\r\n"));
  for (const std::string& block : entry->body->blocks) {
    if (is_well && !is_unchanged && !request_.request.is_head) {
      is_well = co_await client_.write(block);
    }
  }
  co_return (is_well && goes_on);
}

// Gives false, as the connection then ends.
bool Exchange::refuse(std::string_view status) {
  const std::string text = std::string(status.substr(4)) + "\n";
  client_.channel().send(stream::response_text(status, text, !request_.request.is_head));
  return false;
}

Task<bool> Exchange::tunnel() {
  if (!server_.exists()) {
    server_ = co_await stage_.connect();
  }
  pipe_of(server_.channel()).send(unfinished_);
  co_await stage_.relay(client_, server_);
  co_return false;
}

}  // namespace p4chain::endpoint
