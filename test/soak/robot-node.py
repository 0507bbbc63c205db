"""A robot's topics, at about 90 KB/s. In each minute it drives a circle, and is then stuck for 15 s."""

import array
import itertools
import math
import os
import random
import time

import rclpy
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import BatteryState, CompressedImage, Imu, LaserScan
from std_msgs.msg import String

HZ, SPEED, RADIUS = 20, 0.5, 5.0

rclpy.init()
node = rclpy.create_node("robot")
odom = node.create_publisher(Odometry, "/odom", 10)
imu = node.create_publisher(Imu, "/imu", qos_profile_sensor_data)
scan = node.create_publisher(LaserScan, "/scan", qos_profile_sensor_data)
camera = node.create_publisher(CompressedImage, "/camera/image", 5)
cmd_vel = node.create_publisher(Twist, "/cmd_vel", 10)
battery = node.create_publisher(BatteryState, "/battery_state", 10)
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
description = node.create_publisher(String, "/robot_description", latched)
description.publish(String(data="<robot name='r17'/>"))


def stamped(message):
    message.header.stamp = node.get_clock().now().to_msg()
    return message


start, angle = time.monotonic(), 0.0
for tick in itertools.count():
    time.sleep(max(0, start + tick / HZ - time.monotonic()))
    speed = SPEED if tick // HZ % 60 < 45 else 0.0
    angle += speed / RADIUS / HZ
    reading = stamped(Odometry())
    reading.pose.pose.position.x = RADIUS * math.cos(angle)
    reading.pose.pose.position.y = RADIUS * math.sin(angle)
    reading.twist.twist.linear.x = speed
    odom.publish(reading)
    motion = stamped(Imu())
    motion.angular_velocity.z = random.gauss(speed / RADIUS, 0.01)
    imu.publish(motion)
    if tick % 4 == 0:
        command = Twist()
        command.linear.x = SPEED
        cmd_vel.publish(command)
        scan.publish(stamped(LaserScan(ranges=[round(random.uniform(1, 3), 2) for _ in range(360)])))
    if tick % 10 == 0:
        camera.publish(stamped(CompressedImage(format="jpeg", data=array.array("B", os.urandom(32_000)))))
    if tick % HZ == 0:
        battery.publish(stamped(BatteryState(percentage=0.8, voltage=24.0)))
