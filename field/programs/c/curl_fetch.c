/* Fetches from one of 20 backends on port 8080, chosen at random, with a new easy handle each time.
 *
 * Usage: curl_fetch forget|cleanup RATE
 * The first argument says what becomes of a handle. RATE is in requests a window.
 */
#include <curl/curl.h>
#include <stdbool.h>
#include <string.h>

#include "pace.h"

enum { BACKENDS = 20 };

static size_t discard(char *data, size_t size, size_t count, void *context)
{
    (void)data;
    (void)context;
    return size * count;
}

static void fetch(int product, bool forget)
{
    char url[64];
    snprintf(url, sizeof url, "http://127.0.1.%d:8080/products/%d", 1 + rand() % BACKENDS, product);
    CURL *handle = curl_easy_init();
    if (!handle)
        errx(1, "no easy handle");
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "price-feed/1.0");
    curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard);
    CURLcode result = curl_easy_perform(handle);
    if (result != CURLE_OK)
        errx(1, "%s: %s", url, curl_easy_strerror(result));
    if (!forget)
        curl_easy_cleanup(handle);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: curl_fetch forget|cleanup RATE");
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        errx(1, "libcurl does not start");
    struct pace pace = pace_ready();
    for (int count = 0;; count++) {
        pace_until(pace, count / atof(argv[2]));
        fetch(count, strcmp(argv[1], "forget") == 0);
    }
}
