/* Submits the jobs described on standard input, far faster than one sbatch each could.
 * A line is: uid account partition cpus MiB gpus node. With the node "-", the job is held. */
#include <slurm/slurm.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int submit(job_desc_msg_t *job, char *node)
{
	static char *environment[] = { "LANG=C" };
	resource_allocation_response_msg_t *allocation;
	submit_response_msg_t *receipt;

	if (strcmp(node, "-")) {
		job->req_nodes = node;
		job->immediate = 1;
		return slurm_allocate_resources(job, &allocation);
	}
	job->priority = 0;
	job->script = "#!/bin/true\n";
	job->environment = environment;
	job->env_size = 1;
	return slurm_submit_batch_job(job, &receipt);
}

int main(void)
{
	unsigned uid, cpus, memory, gpus;
	char account[64], partition[64], node[64], gres[64];

	slurm_init(NULL);
	while (scanf("%u %63s %63s %u %u %u %63s", &uid, account, partition, &cpus, &memory, &gpus,
		     node) == 7) {
		job_desc_msg_t job;

		slurm_init_job_desc_msg(&job);
		snprintf(gres, sizeof(gres), "gres/gpu:%u", gpus);
		job.name = "benchmark";
		job.work_dir = "/";
		job.account = account;
		job.partition = partition;
		job.min_nodes = 1;
		job.min_cpus = job.num_tasks = cpus;
		job.pn_min_memory = memory;
		job.tres_per_node = gpus ? gres : NULL;
		job.user_id = job.group_id = uid;
		/* The owner is whoever munge says is calling. */
		if (setegid(uid) || seteuid(uid) || submit(&job, node) || seteuid(0)) {
			slurm_perror("cannot submit");
			return 1;
		}
	}
	return 0;
}
