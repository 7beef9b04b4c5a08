#include <iterator>
#include <numeric>
#include <optional>
#include <vector>

#include "squares.h"

namespace {
std::optional<std::vector<int>> FirstSquares(int count) {
  if (count < 0 || count > static_cast<int>(std::size(kSquares))) return std::nullopt;
  return std::vector<int>(kSquares, kSquares + count);
}
}  // namespace

extern "C" int sum_of_squares(int count) {
  if (auto squares = FirstSquares(count); squares) {
    return std::accumulate(squares->begin(), squares->end(), 0);
  }
  return -1;
}
