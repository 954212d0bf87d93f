import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import javax.sql.DataSource;

/**
 * A service whose load rises through the morning, falls in the evening and ends at night, on a pool that never
 * shrinks.
 *
 * <p>Usage: Day PEAK NOON NIGHT. PEAK is the number of requests in progress at noon; the others are times.
 */
final class Day {
    /** How long a request holds its connection on average, while it waits for another service. */
    private static final double HOLD = 0.2;

    private Day() {}

    public static void main(String[] arguments) throws Exception {
        int peak = Integer.parseInt(arguments[0]);
        double noon = Double.parseDouble(arguments[1]);
        double night = Double.parseDouble(arguments[2]);

        HikariConfig config = Orders.config();
        config.setMinimumIdle(2);
        config.setMaximumPoolSize(2 * peak);
        config.setIdleTimeout(0);
        config.setMaxLifetime(0);
        try (HikariDataSource pool = new HikariDataSource(config)) {
            Orders.create(pool);
            ExecutorService threads = Executors.newCachedThreadPool();
            Pace pace = Pace.ready();
            ThreadLocalRandom random = ThreadLocalRandom.current();
            // Draws requests at the peak rate, and keeps a share of them that depends on the time of day.
            for (double time = 0; time < night; time += random.nextExponential() * HOLD / peak) {
                if (random.nextDouble() < Math.min(time / noon, (night - time) / (night - noon))) {
                    pace.until(time);
                    double end = time + HOLD * random.nextDouble(0.5, 1.5);
                    threads.execute(() -> serve(pool, pace, end));
                }
            }
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    private static void serve(DataSource pool, Pace pace, double end) {
        try (Connection connection = pool.getConnection()) {
            Orders.read(connection);
            pace.until(end);
        } catch (SQLException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
