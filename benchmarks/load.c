/* Submits the jobs described on standard input, far faster than one sbatch each could.
 * A line is: uid account partition cpus MiB gpus kind detail. The kinds and their details:
 *   running NODE, held -, eligible -, array TASKS, dependent DEPENDENCY */
#include <slurm/slurm.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int release(unsigned job_id)
{
	job_desc_msg_t update;
	job_array_resp_msg_t *answer = NULL;
	char id[16];

	slurm_init_job_desc_msg(&update);
	snprintf(id, sizeof(id), "%u", job_id);
	update.job_id_str = id;
	update.priority = INFINITE;
	return slurm_update_job2(&update, &answer);
}

static int submit(job_desc_msg_t *job, char *kind, char *detail)
{
	static char *environment[] = { "LANG=C" };
	resource_allocation_response_msg_t *allocation;
	submit_response_msg_t *receipt;

	if (!strcmp(kind, "running")) {
		job->req_nodes = detail;
		/* Without this, slurmctld weighs every node of the partition for each job. */
		job->max_nodes = 1;
		job->immediate = 1;
		return slurm_allocate_resources(job, &allocation);
	}
	/* slurmctld would try a job that is not held on every node, which is slow. */
	job->priority = 0;
	if (!strcmp(kind, "array"))
		job->array_inx = detail;
	if (!strcmp(kind, "dependent"))
		job->dependency = detail;
	/* As with --exclusive. Every node has a running job, so this one has to wait. */
	job->shared = JOB_SHARED_NONE;
	job->script = "#!/bin/true\n";
	job->environment = environment;
	job->env_size = 1;
	if (slurm_submit_batch_job(job, &receipt) || seteuid(0))
		return 1;
	if (!strcmp(kind, "held"))
		return 0;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
	return release(receipt->step_id.job_id);
#else
	return release(receipt->job_id);
#endif
}

int main(void)
{
	unsigned uid, cpus, memory, gpus;
	char account[64], partition[64], kind[64], detail[64], gres[64];

	slurm_init(NULL);
	while (scanf("%u %63s %63s %u %u %u %63s %63s", &uid, account, partition, &cpus, &memory,
		     &gpus, kind, detail) == 8) {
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
		if (setegid(uid) || seteuid(uid) || submit(&job, kind, detail) || seteuid(0)) {
			slurm_perror("cannot submit");
			return 1;
		}
	}
	return 0;
}
