import com.zaxxer.hikari.HikariConfig;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.ThreadLocalRandom;
import javax.sql.DataSource;

/** The table that the Java drivers query. */
final class Orders {
    private Orders() {}

    /** HikariCP's defaults, for the case's PostgreSQL. */
    static HikariConfig config() {
        HikariConfig config = new HikariConfig();
        config.setJdbcUrl("jdbc:postgresql://127.0.0.1:5432/postgres");
        config.setUsername("postgres");
        return config;
    }

    static void create(DataSource pool) throws SQLException {
        try (Connection connection = pool.getConnection(); Statement statement = connection.createStatement()) {
            statement.execute("""
                CREATE TABLE orders AS
                SELECT id, id % 100 AS customer_id, md5(id::text) AS reference, now() AS placed_at
                FROM generate_series(1, 1000) AS id""");
        }
    }

    /** Reads the latest orders of some customer. */
    static void read(Connection connection) throws SQLException {
        String query = """
            SELECT orders.id, orders.customer_id, orders.reference, orders.placed_at
            FROM orders WHERE orders.customer_id = ? ORDER BY orders.placed_at DESC LIMIT 10""";
        try (PreparedStatement statement = connection.prepareStatement(query)) {
            statement.setInt(1, ThreadLocalRandom.current().nextInt(100));
            try (ResultSet rows = statement.executeQuery()) {
                if (!rows.next()) {
                    throw new SQLException("every customer has orders");
                }
            }
        }
    }
}
