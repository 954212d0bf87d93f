package shop;

import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.IOException;

/** Reads as many bytes as its argument says through two methods, and then waits for its input in the same two. */
final class Parked {
  private Parked() {}

  static int inner(FileInputStream stream) throws IOException {
    return stream.read(); // in inner
  }

  static int outer(FileInputStream stream) throws IOException {
    return inner(stream) + 1; // in outer
  }

  public static void main(String[] arguments) throws IOException {
    try (var zeros = new FileInputStream("/dev/zero")) {
      for (int left = Integer.parseInt(arguments[0]); left > 0; left--) {
        outer(zeros);
      }
    }
    var input = new FileInputStream(FileDescriptor.in);
    System.out.println("ready");
    outer(input); // in main
  }
}
