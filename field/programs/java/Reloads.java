import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;

/**
 * A service that reloads its settings every three windows, and opens a new pool of 10 each time.
 *
 * <p>Usage: Reloads strand|close LIFETIME. The first argument says what becomes of the old pool. LIFETIME is the
 * pool's maxLifetime in windows, or 0 for none.
 */
final class Reloads {
    private static final int REQUESTS_PER_WINDOW = 80;
    private static final int REQUESTS_PER_RELOAD = 3 * REQUESTS_PER_WINDOW;

    private Reloads() {}

    public static void main(String[] arguments) throws Exception {
        boolean strand = arguments[0].equals("strand");
        long lifetime = Pace.millis(Double.parseDouble(arguments[1]));

        HikariDataSource pool = open(lifetime);
        Orders.create(pool);
        Pace pace = Pace.ready();
        for (int request = 0; ; request++) {
            pace.until((double) request / REQUESTS_PER_WINDOW);
            if (request % REQUESTS_PER_RELOAD == 0) {
                HikariDataSource last = pool;
                pool = open(lifetime);
                if (!strand) {
                    last.close();
                }
            }
            try (Connection connection = pool.getConnection()) {
                Orders.read(connection);
            }
        }
    }

    private static HikariDataSource open(long lifetime) {
        HikariConfig config = Orders.config();
        config.setMaxLifetime(lifetime);
        HikariDataSource pool = new HikariDataSource(config);
        if (pool.getMaxLifetime() != lifetime) {
            throw new IllegalArgumentException("HikariCP takes no lifetime under 30 seconds");
        }
        return pool;
    }
}
