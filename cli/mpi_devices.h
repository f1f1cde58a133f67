#ifndef BERTH_CLI_MPI_DEVICES_H_
#define BERTH_CLI_MPI_DEVICES_H_

#include <string>

#include "cli/mpi_team.h"
#include "engine/devices/devices.h"

namespace berth {

// Every process's device, by rank. `text` is this one's --devices, and `host` what it finds of its
// machine. Processes that share a machine's cores and memory, or a card, divide them. Throws
// TeamFailure.
DeviceList pool_devices(const MpiTeam& team, const std::string& text, const HostResources& host);

}  // namespace berth

#endif  // BERTH_CLI_MPI_DEVICES_H_
