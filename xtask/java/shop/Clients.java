package shop;

import com.zaxxer.hikari.HikariDataSource;
import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.util.ArrayDeque;
import java.util.Queue;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import org.apache.http.impl.client.CloseableHttpClient;
import org.apache.http.impl.client.HttpClients;

/** What the healthy and the leaking callers share. Each is a class, so that a mode loads only its own. */
final class Clients {
  static final String PRODUCT = "http://127.0.0.1:8080/products/1";
  static final String TERMS = System.getProperty("java.home") + "/release";
  /** More than any test leaks. */
  private static final int POOL_SIZE = 900;

  private Clients() {}

  static final class Database {
    static final String ORDERS = "SELECT id, md5(id::text) AS reference FROM generate_series(1, 10) AS id";
    static final HikariDataSource POOL = new HikariDataSource();

    static {
      POOL.setJdbcUrl("jdbc:postgresql://127.0.0.1/postgres?user=postgres&sslmode=disable");
      POOL.setMinimumIdle(0);
      POOL.setMaximumPoolSize(POOL_SIZE);
    }
  }

  static final class OkHttp {
    static final OkHttpClient CLIENT = new OkHttpClient();
    static final Request STOCK = new Request.Builder().url(PRODUCT).build();
  }

  static final class Apache {
    static final CloseableHttpClient CLIENT =
        HttpClients.custom().setMaxConnPerRoute(POOL_SIZE).setMaxConnTotal(POOL_SIZE).build();
  }

  static final class Warehouse {
    static final Queue<Channel> IDLE = new ArrayDeque<>();
    private static final EventLoopGroup LOOP = new NioEventLoopGroup(1);
    /** A line that is too long to pass for a ping. */
    private static final byte[] ORDER = ("a fine thing ".repeat(30) + "\n").getBytes();

    /** Borrows a channel, and has Netty's thread send an order on it. */
    static Channel order() throws InterruptedException {
      var channel = IDLE.poll();
      if (channel == null) {
        var dialler = new Bootstrap().group(LOOP).channel(NioSocketChannel.class);
        channel = dialler.handler(new ChannelInboundHandlerAdapter()).connect("127.0.0.1", 7000).sync().channel();
      }
      return channel.writeAndFlush(Unpooled.wrappedBuffer(ORDER)).sync().channel();
    }
  }
}
