package shop;

import com.sun.net.httpserver.HttpServer;
import java.net.HttpURLConnection;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/**
 * An HTTP server whose handler leaks a connection in one call of ten, with a visitor that calls it.
 *
 * <p>{@code Shop MODE PERIOD} leaks once in each period, such as 150ms, until its input ends. With
 * {@code -Dvirtual=true} each request has a virtual thread. Its peers are the Go shop's {@code serve}
 * and PostgreSQL. A comment "site: NAME" marks a line that the tests expect kleak to name.
 * {@code Shop MODE send} makes calls on demand, for the benchmark.
 */
final class Shop {
  private static final int CALLS_PER_LEAK = 10;

  private Shop() {}

  interface Call {
    void run() throws Exception;
  }

  record Callers(Call healthy, Call leaking) {}

  private static final Map<String, Callers> MODES =
      Map.of(
          "hikari", new Callers(Checkout::listOrders, () -> Audit.auditOrders()),
          "okhttp", new Callers(Checkout::getStock, () -> Audit.auditStock()),
          "httpclient", new Callers(Checkout::getPrices, () -> Audit.auditPrices()),
          "file", new Callers(Checkout::readTerms, () -> Audit.auditTerms()),
          "selector", new Callers(Checkout::await, () -> Audit.auditQueues()),
          "netty", new Callers(Checkout::reserve, () -> Audit.auditWarehouse()));

  /** A failure ends the program, so that its test fails with the cause. */
  private static void must(Call call) {
    try {
      call.run();
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static Executor threads() throws ReflectiveOperationException {
    if (!Boolean.getBoolean("virtual")) {
      return Executors.newFixedThreadPool(4);
    }
    // By reflection, because Java 17 compiles this and has no virtual threads.
    return (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
  }

  private static URI serve(HttpServer server, String path, Call call) {
    server.createContext(
        path,
        exchange -> {
          must(call);
          exchange.sendResponseHeaders(204, -1);
          exchange.close();
        });
    return URI.create("http://127.0.0.1:" + server.getAddress().getPort() + path);
  }

  private static void visit(URI page) throws Exception {
    ((HttpURLConnection) page.toURL().openConnection()).getInputStream().close();
  }

  /** Answers each line "COUNT MICROSECONDS" with that many calls, and that pause after each. */
  private static void send(Call call) throws Exception {
    System.out.println("ready");
    for (var input = new Scanner(System.in); input.hasNextInt(); System.out.println("done")) {
      for (int count = input.nextInt(), pause = input.nextInt(); count > 0; count--) {
        call.run();
        LockSupport.parkNanos(pause * 1000L);
      }
    }
  }

  public static void main(String[] arguments) throws Exception {
    var callers = MODES.get(arguments[0]);
    if (arguments[1].equals("send")) {
      send(callers.healthy());
      return;
    }
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    var healthy = serve(server, "/checkout", callers.healthy());
    var leaking = serve(server, "/audit", callers.leaking());
    server.setExecutor(threads());
    server.start();
    visit(healthy);
    System.out.println("ready");

    new Thread(() -> must(() -> System.exit(System.in.read() + 1))).start();
    long pause = Long.parseLong(arguments[1].replace("ms", "")) / CALLS_PER_LEAK;
    for (int call = 0; ; call++) {
      Thread.sleep(pause);
      visit(call % CALLS_PER_LEAK == 0 ? leaking : healthy);
    }
  }
}
