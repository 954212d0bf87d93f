import com.sun.net.httpserver.HttpServer;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import org.apache.catalina.Context;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;

/**
 * The Java shop. shoppers.py describes its routes and settings.
 *
 * <p>Usage: Shop tomcat|jdk THREADS
 */
final class Shop {
    private static final int PORT = Integer.parseInt(System.getenv("PORT"));

    private final Stores.Store store = Stores.named(System.getenv("STORE"));
    /** Stands for whatever keeps a lost connection from the garbage collector. */
    private final Queue<Stores.Loan> failedRequests = new ConcurrentLinkedQueue<>();

    private Shop() {}

    public static void main(String[] arguments) throws Exception {
        Shop shop = new Shop();
        // The first request loads classes for a long time, which is not to be part of the play.
        shop.answer("/order", "0");
        int threads = Integer.parseInt(arguments[1]);
        switch (arguments[0]) {
            case "tomcat" -> shop.serveWithTomcat(threads);
            case "jdk" -> shop.serveWithJdk(threads);
            default -> throw new IllegalArgumentException("there is no server " + arguments[0]);
        }
    }

    /** Does the work of one request, and gives its status. */
    private int answer(String route, String query) {
        double seconds = Double.parseDouble(query);
        try {
            if (route.equals("/wait")) {
                Thread.sleep(Math.round(1000 * seconds));
                return 200;
            }
            Stores.Loan loan = store.lookUp(route.equals("/missing") ? 0 : 7, seconds);
            if (!loan.found() && Stores.FORGET) {
                failedRequests.add(loan);
            } else {
                loan.connection().close();
            }
            return loan.found() ? 200 : 404;
        } catch (Exception error) {
            System.err.println(error);
            return 500;
        }
    }

    private static byte[] page(int status) {
        return (status == 200 ? "A fine order. ".repeat(60) : "No order.").getBytes(StandardCharsets.UTF_8);
    }

    private void serveWithTomcat(int threads) throws IOException, LifecycleException {
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(Files.createTempDirectory(Path.of("."), "tomcat").toString());
        tomcat.setPort(PORT);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxThreads", Integer.toString(threads));
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "shop", new HttpServlet() {
            private static final long serialVersionUID = 1;

            @Override
            protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
                response.setStatus(answer(request.getRequestURI(), request.getQueryString()));
                response.getOutputStream().write(page(response.getStatus()));
            }
        }).addMapping("/");
        tomcat.start();
        tomcat.getServer().await();
    }

    private void serveWithJdk(int threads) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", PORT), 0);
        server.setExecutor(Executors.newFixedThreadPool(threads));
        server.createContext("/", exchange -> {
            try (exchange) {
                int status = answer(exchange.getRequestURI().getPath(), exchange.getRequestURI().getQuery());
                exchange.sendResponseHeaders(status, page(status).length);
                exchange.getResponseBody().write(page(status));
            }
        });
        server.start();
    }
}
