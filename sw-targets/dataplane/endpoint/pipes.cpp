#include "endpoint/pipes.hpp"

namespace p4chain::endpoint {

void Pipe::send(std::string_view bytes) {
  if (Rope* out = outgoing()) {
    out->append(account_, bytes);
  }
}

void Pipe::send(Channel& from, size_t count) {
  Rope& bytes = pipe_of(from).in;
  if (Rope* out = count != 0 ? outgoing() : nullptr) {
    out->take(bytes, std::min(count, bytes.size()));
  } else {
    from.consume(count);
  }
}

void Pipe::send(Rope& bytes) {
  if (Rope* out = bytes.empty() ? nullptr : outgoing()) {
    out->take(bytes);
  }
  bytes.clear();
}

size_t TcpPipe::room() const {
  const size_t most = block.is_synchronized() ? send_buffer(block) : 0;
  return most - std::min(most, block.send.bytes.size());
}

bool TcpPipe::is_flushed() const { return block.send.bytes.empty(); }

Rope* TcpPipe::outgoing() {
  if (block.send.fin != NEVER) {
    reset();  // it was written to after it was shut
  }
  return block.is_over() ? nullptr : &block.send.bytes;
}

void TcpPipe::accept() { endpoint::accept(block); }

void TcpPipe::shut() { endpoint::shut(block); }

void TcpPipe::reset() {
  abort(block, Fault::reset);
  fault = fault == Fault::none ? Fault::reset : fault;
}

void TcpPipe::release() {
  is_released = block.is_orphan = true;
  if (block.is_synchronized()) {
    shut();
  } else {
    reset();
  }
}

void TcpPipe::refresh() {
  is_open |= block.is_synchronized();
  has_ended = block.has_ended();
  fault = fault == Fault::none ? block.fault : fault;
}

size_t Pair::End::room() const {
  return FIRST_BUFFER - std::min<size_t>(FIRST_BUFFER, peer_->in.size());
}

Rope* Pair::End::outgoing() {
  if (peer_->is_released || peer_->has_ended) {
    reset();
  }
  return fault == Fault::none ? &peer_->in : nullptr;
}

void Pair::End::reset() {
  for (End* end : {this, peer_}) {
    if (end->fault == Fault::none) {
      end->fault = is_open ? Fault::reset : Fault::refused;
    }
  }
}

void Pair::End::release() {
  is_released = true;
  in.clear();
  if (is_open) {
    shut();
  } else {
    reset();
  }
}

}  // namespace p4chain::endpoint
