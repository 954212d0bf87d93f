import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import javax.sql.DataSource;
import org.apache.commons.dbcp2.BasicDataSource;
import org.apache.http.HttpResponse;
import org.apache.http.client.HttpClient;
import org.apache.http.client.methods.HttpGet;
import org.apache.http.impl.client.HttpClients;
import org.apache.http.util.EntityUtils;

/** The libraries in which the Java shop can look up an order. */
final class Stores {
    static final boolean FORGET = "yes".equals(System.getenv("FORGET"));

    private static final int SIZE = Integer.parseInt(System.getenv().getOrDefault("SIZE", "0"));
    private static final long WAIT = Math.round(1000 * Double.parseDouble(System.getenv().getOrDefault("WAIT", "30")));
    private static final String BACKEND = System.getenv("BACKEND");
    private static final String DATABASE = "jdbc:postgresql://" + BACKEND + "/postgres?user=app";

    /** The outcome of a look-up, and the connection that it has borrowed. */
    record Loan(boolean found, AutoCloseable connection) {}

    interface Store {
        Loan lookUp(int order, double seconds) throws Exception;
    }

    private Stores() {}

    static Store named(String name) {
        return switch (name) {
            case "hikari" -> hikari();
            case "dbcp" -> dbcp();
            case "httpclient" -> httpClient();
            case "replies" -> replies();
            default -> throw new IllegalArgumentException("there is no store " + name);
        };
    }

    private static Store hikari() {
        HikariDataSource pool = new HikariDataSource();
        pool.setJdbcUrl(DATABASE);
        pool.setMaximumPoolSize(SIZE);
        pool.setConnectionTimeout(WAIT);
        // The default of 30 minutes is three default windows. HikariCP allows no less than 30 seconds.
        pool.setMaxLifetime(Pace.millis(3));
        return jdbc(pool);
    }

    /** By default a borrower waits for ever. */
    private static Store dbcp() {
        BasicDataSource pool = new BasicDataSource();
        pool.setUrl(DATABASE);
        pool.setMaxTotal(SIZE);
        return jdbc(pool);
    }

    private static Store jdbc(DataSource pool) {
        String query = "SELECT id, customer_id, reference, placed_at, pg_sleep(?) FROM orders WHERE id = ?";
        return (order, seconds) -> {
            Connection connection = pool.getConnection();
            try (PreparedStatement statement = connection.prepareStatement(query)) {
                statement.setDouble(1, seconds);
                statement.setInt(2, order);
                return new Loan(statement.executeQuery().next(), connection);
            } catch (SQLException error) {
                connection.close();
                throw error;
            }
        };
    }

    /** By default there are two connections to a host, and a borrower waits for ever. */
    private static Store httpClient() {
        HttpClient client = HttpClients.createDefault();
        return (order, seconds) -> {
            String path = order == 0 ? "/missing" : "/item?wait=" + seconds;
            HttpResponse response = client.execute(new HttpGet("http://" + BACKEND + path));
            boolean found = response.getStatusLine().getStatusCode() == 200;
            return new Loan(found, () -> EntityUtils.consume(response.getEntity()));
        };
    }

    /** Waits for another thread's reply, which never comes for a missing order. */
    private static Store replies() {
        ScheduledExecutorService other = Executors.newSingleThreadScheduledExecutor();
        return (order, seconds) -> {
            CompletableFuture<Boolean> reply = new CompletableFuture<>();
            if (order != 0) {
                other.schedule(() -> reply.complete(true), Math.round(1000 * seconds), TimeUnit.MILLISECONDS);
            }
            if (!FORGET) {
                reply.completeOnTimeout(false, WAIT, TimeUnit.MILLISECONDS);
            }
            return new Loan(reply.get(), () -> {});
        };
    }
}
