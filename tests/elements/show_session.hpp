#pragma once

#include "p4chain/headers.hpp"

namespace elements {

// Puts what SessionTable found into the mark, where a test can see it.
class ShowSession : public Element {
 public:
  void handle(In<Headers> in, Out<Headers> out) {
    if (!in.empty() && !out.full()) {
      Headers headers = in.read();
      headers.mark = 4 * headers.session + (headers.is_new ? 2 : 0) + (headers.is_reply ? 1 : 0);
      out.write(headers);
    }
  }
};

}  // namespace elements
