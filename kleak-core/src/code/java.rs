//! Tells the program's classes from those of its libraries. A class has no file path that shows which it is, so the
//! libraries are listed here.

use super::Frame;

/// The JDK and the runtimes of other languages.
const PLATFORM: &str =
    "java javax jakarta jdk sun com.sun kotlin scala groovy org.codehaus.groovy clojure org.jruby";

/// Libraries that can stand between a program and its socket, or below its handlers.
const LIBRARIES: &str = "akka brave ch.qos co.elastic com.alibaba com.aliyun com.amazonaws com.arangodb com.atomikos \
    com.azure com.baomidou com.clickhouse com.couchbase com.datadoghq com.datastax com.ecwid.consul com.fasterxml \
    com.github.benmanes com.github.dockerjava com.google com.hazelcast com.hierynomus com.ibm com.influxdb com.jcraft \
    com.jolbox com.linecorp com.mchange com.microsoft com.mongodb com.mysql com.netflix com.newrelic com.nr com.oracle \
    com.orbitz.consul com.p6spy com.querydsl com.rabbitmq com.sap com.squareup com.stripe com.twilio com.twitter \
    com.typesafe com.unboundid com.zaxxer datadog feign io.agroal io.dropwizard io.ebean io.etcd io.fabric8 \
    io.github.resilience4j io.grpc io.helidon io.javalin io.ktor io.kubernetes io.lettuce io.micrometer io.micronaut \
    io.minio io.nats io.netty io.opentelemetry io.prometheus io.quarkus io.r2dbc io.reactivex io.restassured io.sentry \
    io.smallrye io.temporal io.trino io.undertow io.vertx junit kong.unirest kotlinx liquibase net.bytebuddy \
    net.rubyeye net.schmizz net.sf net.snowflake net.sourceforge net.spy net.ttddyy okhttp3 okio oracle org.apache \
    org.aspectj org.asynchttpclient org.bouncycastle org.conscrypt org.eclipse org.elasticsearch org.flywaydb \
    org.glassfish org.gradle org.h2 org.hibernate org.hsqldb org.influxdb org.java_websocket org.jboss org.jdbi \
    org.jetbrains org.jgroups org.jooq org.jsoup org.junit org.mariadb org.mockito org.mybatis org.neo4j \
    org.openqa org.opensearch org.postgresql org.quartz org.redisson org.slf4j org.springframework org.testcontainers \
    org.testng org.wildfly org.xnio play reactor redis.clients retrofit2 slick software.amazon zipkin2";

/// The JDK's HTTP client sends from threads of its own, as other libraries do.
const HTTP_CLIENT: &str = "jdk.internal.net.http";

fn listed(list: &'static str, function: &str) -> Option<&'static str> {
    list.split(' ').find(|package| {
        // A build may move a library into a package of the program's, as in `com.shop.shaded.okhttp3`.
        let homes =
            [".shaded.", ".shadow."].into_iter().filter_map(|mark| Some(function.rsplit_once(mark)?.1));
        homes
            .chain([function])
            .any(|name| name.strip_prefix(package).is_some_and(|rest| rest.starts_with('.')))
    })
}

/// The known library that a method belongs to.
pub fn library(function: &str) -> Option<&'static str> {
    listed(LIBRARIES, function).or_else(|| listed(HTTP_CLIENT, function))
}

/// A method without lines was generated, as a proxy's is.
pub fn is_own(frame: &Frame) -> bool {
    frame.line != 0 && listed(PLATFORM, &frame.function).or_else(|| library(&frame.function)).is_none()
}

/// What the JVM puts between a caller and a lambda, and hides in its own stack traces.
pub fn is_glue(frame: &Frame) -> bool {
    frame.function.contains("$$Lambda") || frame.function.starts_with("java.lang.invoke.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_the_programs_unless_it_is_listed_or_generated() {
        let own = |function: &str, line| is_own(&Frame { function: function.into(), file: "".into(), line });
        assert!(
            own("com.shop.Orders.cancel", 7) && own("Main.main", 7) && own("org.apachefans.Feed.read", 7)
        );
        assert!(!own("org.postgresql.core.PGStream.flush", 7) && !own("java.net.Socket.connect", 7));
        assert!(!own("com.shop.shaded.okhttp3.RealCall.execute", 7));
        assert!(!own("com.shop.Orders$$SpringCGLIB$$0.cancel", 0));
    }
}
