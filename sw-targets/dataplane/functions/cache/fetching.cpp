// Passing a request to the server and its response back, and keeping that if it may be.
#include "functions/cache/exchange.hpp"

namespace p4chain::endpoint {
namespace {

using stream::Framing;

constexpr size_t ENTRY_OVERHEAD = 512;

bool is_safe(const Head& request) {
  return request.method == "GET" || request.method == "HEAD" || request.method == "OPTIONS" ||
         request.method == "TRACE";
}

}  // namespace

// A server may close an idle connection just as we use it. Only a safe request is sent again.
Task<Exchange::Progress> Exchange::ask_server() {
  Progress progress = Progress::unanswered;
  for (bool may_try = true; may_try && progress == Progress::unanswered;) {
    may_try = server_.exists() && is_safe(request_.head) && request_.framing == Framing::none;
    if (!server_.exists()) {
      server_ = co_await stage_.connect();
    }
    if (server_) {
      progress = co_await converse();
    }
    if (progress == Progress::unanswered || progress == Progress::failed) {
      std::exchange(server_, {}).reset();
    }
  }
  co_return progress;
}

Task<bool> Exchange::fetch() {
  if (!is_cacheable_ || request_.request.is_head ||
      (stored_ && !stored_->head.get("ETag") && !stored_->head.get("Last-Modified"))) {
    stored_.reset();
  }
  const Progress progress = co_await ask_server();
  store_.count(progress == Progress::confirmed ? Store::REVALIDATED
               : is_cacheable_                 ? Store::MISS
                                               : Store::BYPASSED);
  if (response_.opens_tunnel() && server_.exists()) {
    co_return co_await tunnel();
  }
  const bool is_whole = request_.is_between_messages() && response_.is_between_messages();
  const bool goes_on = is_whole && persists(request_.head) && persists(response_.head);
  if (!goes_on) {
    server_ = {};
  }
  if (progress == Progress::confirmed) {
    co_return co_await send_stored(stored_, "fwd=stale; fwd-status=304");
  }
  if (progress != Progress::done && has_answered_) {
    co_await stage_.until([&] { return client_.is_flushed(); }, Duration(LINGER_TIME));
    client_.reset();
    co_return false;
  }
  if (progress != Progress::done) {
    co_return refuse(request_.is_done() ? "400 Bad Request" : "502 Bad Gateway");
  }
  co_return goes_on;
}

std::string Exchange::request_text() const {
  if (!stored_) {
    return request_.head.text();
  }
  Head head = request_.head;
  for (const auto& [own, condition] :
       {std::pair{"ETag", "If-None-Match"}, {"Last-Modified", "If-Modified-Since"}}) {
    head.remove(condition);
    if (const std::optional<std::string> value = stored_->head.get(own)) {
      head.add(condition, *value);
    }
  }
  return head.text();
}

bool Exchange::can_upload() const {
  return request_.is_in_body() && (client_.size() != 0 ? server_.room() != 0 : client_.has_ended());
}

bool Exchange::can_download() const {
  return server_.size() != 0 ? client_.is_writable() : server_.has_ended();
}

// Both go on at once: a server may answer, or ask for the body, before it has that.
Task<Exchange::Progress> Exchange::converse() {
  stamp_ = store_.stamp(locator_.url);
  asked_at_ = second();
  server_.channel().send(request_text());
  Progress progress = Progress::going;
  while (progress == Progress::going) {
    co_await stage_.until([&] { return can_upload() || can_download() || client_.is_broken(); });
    progress = client_.is_broken() ? Progress::failed : progress;
    while (progress == Progress::going && can_upload()) {
      progress = upload();
    }
    while (progress == Progress::going && can_download()) {
      progress = server_.size() != 0 ? download() : take_end();
    }
    charge_.set(sizeof *this + request_.memory() + response_.memory());
  }
  if (progress == Progress::done && coming_) {
    keep(coming_, coming_body_);
  }
  co_return progress;
}

Exchange::Progress Exchange::upload() {
  if (client_.size() == 0) {
    return Progress::failed;
  }
  const stream::HttpParser::Step step = request_.next(client_.piece());
  server_.channel().send(client_.channel(), step.size);
  return step.part == Part::malformed ? Progress::failed : Progress::going;
}

Exchange::Progress Exchange::download() {
  const std::string_view bytes = server_.piece();
  const bool was_in_body = response_.is_in_body();
  const stream::HttpParser::Step step = response_.next(bytes);
  has_heard_ = true;
  if (step.part == Part::malformed || step.part == Part::opaque) {
    return Progress::failed;
  }
  if (!was_in_body) {
    server_.consume(step.size);
    return step.part == Part::head ? take_response_head() : Progress::going;
  }
  if (step.part == Part::body) {
    collect(bytes.substr(0, step.size));
  }
  client_.channel().send(server_.channel(), step.size);
  return step.ends_message ? Progress::done : Progress::going;
}

Exchange::Progress Exchange::take_end() {
  if (!has_heard_) {
    return Progress::unanswered;
  }
  const bool ends_body = response_.is_in_body() && response_.framing == Framing::until_close;
  return ends_body && server_.channel().has_ended ? Progress::done : Progress::failed;
}

Exchange::Progress Exchange::take_response_head() {
  Head& head = response_.head;
  const bool is_final = head.status >= 200 || response_.opens_tunnel();
  if (stored_ && head.status == 304) {
    return take_confirmation();
  }
  if (is_final && !is_safe(request_.head) && head.status < 400) {
    store_.purge(locator_.url, false);
  } else if (is_final && is_cacheable_ && head.status < 500 && head.status != 304) {
    store_.remove(locator_, request_.head);
  }
  const std::optional<std::string> coding = head.get("Transfer-Encoding");
  if (const Freshness freshness(request_.head, head, asked_at_, second());
      is_cacheable_ && !request_.request.is_head && is_storable(head, freshness) &&
      response_.framing != Framing::until_close && response_.length <= store_.largest &&
      (!coding || stream::is_same_word(*coding, "chunked"))) {
    coming_ = entry_of(head, freshness);
    coming_body_ = std::make_shared<StoredBody>(store_);
  }
  if (coding) {
    head.remove("Content-Length");
  }
  if (is_final) {
    head.add("Cache-Status", is_cacheable_ ? "p4chain; fwd=miss" : "p4chain; fwd=bypass");
  }
  client_.channel().send(head.text());
  has_answered_ = is_final;
  return is_final && response_.framing == Framing::none ? Progress::done : Progress::going;
}

// The 304's fields replace the stored ones. They may be meant for this client alone.
Exchange::Progress Exchange::take_confirmation() {
  store_.remove(locator_, request_.head);
  if (!is_confirmed_by(response_.head, stored_->head)) {
    return Progress::failed;
  }
  Head news = response_.head;
  Head head = stored_->head;
  remove_hop_fields(news);
  news.remove("Content-Encoding");
  head.remove("Date");
  for (const stream::Field& field : news.fields) {
    head.remove(field.name);
  }
  head.fields.insert(head.fields.end(), news.fields.begin(), news.fields.end());
  const Freshness freshness(request_.head, head, asked_at_, second());
  const std::shared_ptr<Entry> entry = entry_of(head, freshness);
  is_cacheable_ = is_storable(head, freshness);
  keep(entry, stored_->body);
  stored_ = entry;
  return Progress::confirmed;
}

void Exchange::collect(std::string_view bytes) {
  if (coming_ && (coming_body_->size + bytes.size() > store_.largest ||
                  !coming_body_->append(bytes, response_.length))) {
    coming_.reset();
    coming_body_.reset();
  }
}

std::shared_ptr<Entry> Exchange::entry_of(Head response, const Freshness& freshness) {
  std::vector<std::string> varies_by = stream::tokens_of(response.get("Vary").value_or(""));
  remove_hop_fields(response);
  response.remove("Age");
  if (!date_in(response, "Date")) {
    response.set("Date", date_text(second()));
  }
  response.line = "HTTP/1.1 " + std::to_string(response.status) + " " + response.reason;
  auto entry = std::make_shared<Entry>(store_, std::move(response), freshness);
  entry->origin = locator_.origin;
  entry->variant = variant_of(request_.head, varies_by);
  entry->varies_by = std::move(varies_by);
  return entry;
}

// Also completes the entry, whether it is kept or not.
void Exchange::keep(const std::shared_ptr<Entry>& entry, std::shared_ptr<const StoredBody> body) {
  entry->text = entry->head.text();
  entry->text.resize(entry->text.size() - 2);
  if (entry->head.status != 204) {
    entry->text += "Content-Length: " + std::to_string(body->size) + "\r\n";
  }
  entry->body = std::move(body);
  const size_t size =
      ENTRY_OVERHEAD + (2 * entry->text.size()) + locator_.url.size() + entry->origin.size() +
      entry->variant.size() +
      ((entry->head.fields.capacity() + entry->varies_by.size()) * sizeof(stream::Field));
  if (is_cacheable_ && entry->holding.grow(size)) {
    store_.put(locator_.url, entry, request_.head, stamp_);
  }
}

}  // namespace p4chain::endpoint
