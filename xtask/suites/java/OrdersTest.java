import static org.junit.Assert.assertEquals;

import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import org.apache.http.HttpResponse;
import org.apache.http.client.methods.HttpGet;
import org.apache.http.impl.client.HttpClients;
import org.junit.Test;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;

/** Tests of the HTTP service at BACKEND_URL, of which some leave connections open. */
public final class OrdersTest {
  private static final String BACKEND = System.getenv("BACKEND_URL");
  private static final int CALLS = Integer.parseInt(System.getenv("CALLS"));
  // The collector would close what nothing refers to.
  private static final List<Object> KEPT = new ArrayList<>();

  private interface Call {
    void get(String url) throws IOException;
  }

  /** Runs the test of that name, which JUnit's own command cannot. */
  public static void main(String[] arguments) {
    var result = new JUnitCore().run(Request.method(OrdersTest.class, arguments[0]));
    System.out.println(result.getFailures());
    System.exit(result.wasSuccessful() ? 0 : 1);
  }

  private static void read(String url) throws IOException {
    try (InputStream body = URI.create(url).toURL().openStream()) {
      assertEquals(2, body.readAllBytes().length);
    }
  }

  private static void forget(String url) throws IOException {
    var client = HttpClients.createDefault();
    HttpResponse response = client.execute(new HttpGet(url));
    assertEquals(200, response.getStatusLine().getStatusCode());
    KEPT.add(List.of(client, response));
  }

  private static void withOwnServers(Call call) throws IOException, InterruptedException {
    for (int count = 0; count < CALLS; count++) {
      HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
      server.createContext("/", exchange -> {
        exchange.sendResponseHeaders(200, 2);
        exchange.getResponseBody().write(new byte[] {'o', 'k'});
        exchange.close();
      });
      server.start();
      call.get("http://127.0.0.1:" + server.getAddress().getPort());
      server.stop(0);
    }
    Thread.sleep(750);
  }

  @Test
  public void each_tidy() throws IOException, InterruptedException {
    withOwnServers(OrdersTest::read);
  }

  @Test
  public void each_sloppy() throws IOException, InterruptedException {
    withOwnServers(OrdersTest::forget);
  }

  @Test
  public void keepalive() throws IOException {
    read(BACKEND);
  }

  @Test
  public void leak() throws IOException, InterruptedException {
    for (int count = 0; count < CALLS; count++) {
      forget(BACKEND);
      Thread.sleep(150);
    }
  }
}
