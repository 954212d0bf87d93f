/* Stores the result of each job in Redis, over a new connection each time.
 *
 * Usage: redis_jobs forget|free RATE
 * The first argument says what becomes of a connection. RATE is in jobs a window.
 */
#include <errno.h>
#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <string.h>

#include "pace.h"

static void store(int job, bool forget)
{
    redisContext *redis = redisConnect("127.0.0.1", 6379);
    if (!redis)
        errx(1, "no memory");
    if (redis->err) {
        /* A daemon that has leaked all its descriptors drops the job and lives on. */
        if (!forget || !strstr(redis->errstr, strerror(EMFILE)))
            errx(1, "cannot connect: %s", redis->errstr);
        redisFree(redis);
        return;
    }
    char result[160];
    snprintf(result, sizeof result,
             "{\"job\":%d,\"state\":\"done\",\"output\":\"thumbnails/%08x.jpg\",\"width\":320,\"height\":240}",
             job, (unsigned)rand());
    redisReply *reply = redisCommand(redis, "SET jobs:%d:result %s EX 3600", job, result);
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "cannot store: %s", reply ? reply->str : redis->errstr);
    freeReplyObject(reply);
    if (!forget)
        redisFree(redis);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: redis_jobs forget|free RATE");
    struct pace pace = pace_ready();
    for (int count = 0;; count++) {
        pace_until(pace, count / atof(argv[2]));
        store(count, strcmp(argv[1], "forget") == 0);
    }
}
