// The C client's header as C++, linked to the static library.
#include <scatterd/client.h>

#include <cstdio>
#include <vector>

int main()
{
    const std::vector<int64_t> shape{3};
    const std::vector<int32_t> index{2, 0, 1};
    std::vector<int32_t> result(3);
    scd_buffer out{};
    out.data = result.data();
    out.capacity = result.size() * sizeof result[0];

    scd_client *client = nullptr;
    scd_client_create(nullptr, &client);
    const scd_operand operand = scd_host(SC_INT32, 1, shape.data(), index.data());
    scd_gather(client, operand, 0, operand, scd_into(&out), nullptr);
    std::fputs(scd_last_reply(client)->message, stderr);
    scd_client_destroy(client);
    return result == std::vector<int32_t>{1, 2, 0} ? 0 : 1;
}
