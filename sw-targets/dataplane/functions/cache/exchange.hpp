// One request and its response, from the store or from the server.
#pragma once

#include "endpoint/proxy.hpp"
#include "functions/cache/store.hpp"

namespace p4chain::endpoint {

class Exchange {
 public:
  Exchange(ProxyStage& stage, Store& store, Socket& client, Socket& server, bool is_first);

  // Gives whether the client's connection goes on.
  Task<bool> run();

 private:
  using Part = stream::HttpParser::Part;

  // How far it has come.
  enum class Progress : uint8_t { going, done, confirmed, unanswered, failed };

  // cache.cpp
  Part read_request_head();
  void look_up();
  Task<bool> send_stored(std::shared_ptr<const Entry> entry, std::string_view status);
  [[nodiscard]] std::string head_of(const Entry& entry, bool is_unchanged) const;
  bool refuse(std::string_view status);
  Task<bool> tunnel();
  [[nodiscard]] int64_t second() const { return static_cast<int64_t>(stage_.now() / SECOND); }

  // fetching.cpp
  Task<bool> fetch();
  Task<Progress> ask_server();
  Task<Progress> converse();
  [[nodiscard]] std::string request_text() const;
  [[nodiscard]] bool can_upload() const;
  [[nodiscard]] bool can_download() const;
  Progress upload();
  Progress download();
  Progress take_response_head();
  Progress take_confirmation();
  Progress take_end();
  void collect(std::string_view bytes);
  std::shared_ptr<Entry> entry_of(Head response, const Freshness& freshness);
  void keep(const std::shared_ptr<Entry>& entry, std::shared_ptr<const StoredBody> body);

  ProxyStage& stage_;
  Store& store_;
  Socket& client_;
  Socket& server_;
  stream::Charge charge_;
  stream::Dialogue dialogue_;
  stream::HttpParser request_{dialogue_, true};
  stream::HttpParser response_{dialogue_, false};
  Rope unfinished_;  // of the request's head
  Locator locator_;
  std::shared_ptr<const Entry> stored_;
  std::shared_ptr<Entry> coming_;
  std::shared_ptr<StoredBody> coming_body_;
  Store::Stamp stamp_ = 0;
  int64_t asked_at_ = 0;
  bool is_cacheable_ = false;
  bool has_heard_ = false;     // any byte of a response
  bool has_answered_ = false;  // the client has got a final head
};

// Whether the connection lasts beyond this message.
bool persists(const Head& head);

}  // namespace p4chain::endpoint
