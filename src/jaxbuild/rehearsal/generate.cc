// Writes a header of square numbers, through the C++ run-time library on purpose.
#include <iostream>
#include <sstream>

int main() {
  std::ostringstream squares;
  for (int i = 0; i < 16; ++i) squares << i * i << ", ";
  std::cout << "inline constexpr int kSquares[] = {" << squares.str() << "};\n";
}
